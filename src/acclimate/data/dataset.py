"""Samples with their streams and labels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acclimate.data.cells import as_text
from acclimate.data.schema import Schema
from acclimate.errors import DataError
from acclimate.messages import natural_sorted, printable

Indices = NDArray[np.intp]
Codes = NDArray[np.int32]
Texts = NDArray[np.object_]
Floats = NDArray[np.float64]


class Store(Protocol):
    """Gives samples or cells by position: as an array, a list, or a table's dict of columns."""

    def __getitem__(self, positions: NDArray[Any], /) -> Any: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Origin:
    """All that was read from one source, by position. Views of a `Dataset` share it."""

    store: Store
    place: Callable[[int], str]
    identity: Mapping[str, Store] = field(default_factory=dict)
    faults: Mapping[int, str] = field(default_factory=dict)
    by_label: bool = False  # whether the layout itself puts each label's samples together
    last_rows: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray
    numbers: Any = None  # of a table's rows, as its messages count them
    log: "Dataset | None" = None  # in training, the rows that windows were cut from


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset:
    """What `read` returns. `streams` and `labels` hold one text for each sample."""

    schema: Schema
    source: str
    names: Texts  # of the streams; a view may lack some of them
    codes: Codes  # each sample's index in `names`
    labels: Texts | None
    times: NDArray[np.float64] | None = None
    origin: Origin
    positions: Codes  # in `origin`
    notes: list[str] = field(default_factory=list)
    left_out: Mapping[str, str] = field(default_factory=dict)  # column -> why it is no feature

    @classmethod
    def of(cls, *, codes: Codes, **fields: Any) -> Self:
        """All the samples of an origin."""
        return cls(codes=codes, positions=np.arange(len(codes), dtype=np.int32), **fields)

    @cached_property
    def streams(self) -> Texts:
        return self.names[self.codes]

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        streams = len(np.unique(self.codes))
        return f"<Dataset {self.source}: {len(self)} {self.schema.kind} samples, {streams} streams>"

    def take(self, indices: ArrayLike) -> "Dataset":
        """A view of some samples, chosen by indices or by a mask."""
        chosen = _as_indices(indices)
        return replace(
            self,
            codes=self.codes[chosen],
            labels=None if self.labels is None else self.labels[chosen],
            times=None if self.times is None else self.times[chosen],
            positions=self.positions[chosen],
        )

    def labelled(self) -> "Dataset":
        """The samples that have a label. A missing one is the empty text."""
        return self.take(np.array(labels_of(self), object) != "")

    def with_streams(self, ids: ArrayLike) -> "Dataset":
        """The same samples under other stream ids."""
        book = Codebook()
        codes = book.codes([as_text(id_) for id_ in np.asarray(ids, object)])
        if len(codes) != len(self):
            raise DataError(f"got {len(codes)} stream ids for {len(self)} samples")
        return replace(self, names=book.texts(), codes=codes)

    def rows_by_stream(self) -> dict[str, Indices]:
        """Each stream's sample indices in time order; ties and untimed samples in row order."""
        order, lengths = by_stream(self.codes, self.times)
        runs = np.split(order, lengths.cumsum()[:-1])
        rows = {name: run for name, run in zip(self.names, runs, strict=False) if len(run)}
        return {name: rows[name] for name in natural_sorted(rows)}

    def identity(self) -> dict[str, list[str]]:
        """What tells the samples apart in a file of predictions: their paths or times, as text."""
        return {
            name: list(map(as_text, cells[self.positions]))
            for name, cells in self.origin.identity.items()
        }

    def last_rows(self) -> NDArray[Any]:
        """Each sample's position among the source's rows; for a window, that of its last."""
        return self.origin.last_rows(self.positions)

    def place(self, index: int) -> str:
        """Where a sample came from, for messages."""
        return printable(self.origin.place(int(self.positions[index])))

    def raw(self, indices: ArrayLike) -> Any:
        """Some samples as they were read."""
        return self.origin.store[self.positions[_as_indices(indices)]]

    def faults(self, indices: ArrayLike) -> dict[int, str]:
        """What reading found wrong with some samples, by their position in `indices`."""
        faults = self.origin.faults
        positions = self.positions[_as_indices(indices)].tolist() if faults else []
        return {k: faults[position] for k, position in enumerate(positions) if position in faults}


class Codebook(dict[Any, int]):
    """Numbers cells in order of appearance, over any number of blocks."""

    _texts: Texts = np.empty(0, object)

    def __missing__(self, cell: Any) -> int:
        return self.setdefault(cell, len(self))

    def codes(self, cells: Any) -> Codes:
        return np.fromiter(map(self.__getitem__, cells), np.int32, len(cells))

    def texts(self) -> Texts:
        if len(self._texts) != len(self):
            self._texts = np.array(list(self), object)
        return self._texts


def labels_of(data: Dataset) -> list[str]:
    if data.labels is None:
        raise DataError(f"{data.source} has no labels to learn from")
    return data.labels.tolist()


def factorize(cells: Any) -> tuple[list[Any], Indices]:
    """The distinct cells in order of appearance, and each cell's index among them."""
    book = Codebook()
    codes = book.codes(cells)
    return list(book), codes.astype(np.intp)


def distinct(column: NDArray[Any]) -> tuple[list[Any], Indices]:
    """As `factorize`, for a column of any type."""
    if column.dtype.kind in "biufM":
        cells, codes = np.unique(column, return_inverse=True)
        return list(cells), codes
    try:
        return factorize(column.tolist())
    except TypeError:  # lists or images, which have no hash
        return column.tolist(), np.arange(len(column))


def by_stream(codes: NDArray[Any], times: NDArray[np.float64] | None) -> tuple[Indices, Indices]:
    """The samples stream by stream, each stream's in time order, and the streams' lengths."""
    lengths = np.bincount(codes)
    # Small codes are sorted by radix, and most sources have each stream in time order already.
    order = np.argsort(codes.astype(np.uint16) if len(lengths) <= 1 << 16 else codes, stable=True)
    if times is not None:
        ordered = times[order]
        back = np.flatnonzero(~(ordered[1:] >= ordered[:-1])) + 1
        if not np.isin(back, lengths.cumsum()).all():
            order = np.lexsort((times, codes))
    return order, lengths


def _as_indices(indices: ArrayLike) -> NDArray[Any]:
    chosen = np.asarray(indices)
    return chosen if chosen.size else chosen.astype(np.intp)
