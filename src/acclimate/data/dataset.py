"""Samples with their streams and labels."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from acclimate.data.cells import as_text, natural_sorted, printable
from acclimate.data.schema import Schema
from acclimate.errors import DataError

Indices = NDArray[np.intp]
Texts = NDArray[np.object_]


class Store(Protocol):
    """Raw samples by position: an array, a list of images, or a table's dict of columns."""

    def __getitem__(self, positions: Indices, /) -> Any: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Origin:
    """All that was read from one source, by position. Views of a `Dataset` share it."""

    store: Store
    place: Callable[[int], str]
    times: NDArray[np.float64] | None = None
    identity: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    faults: Mapping[int, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset:
    """What `read` returns. `streams` and `labels` hold one text for each sample."""

    schema: Schema
    source: str
    streams: Texts
    labels: Texts | None
    origin: Origin
    positions: Indices
    notes: list[str] = field(default_factory=list)
    left_out: Mapping[str, str] = field(default_factory=dict)  # column -> why it is no feature

    def __len__(self) -> int:
        return len(self.positions)

    def __repr__(self) -> str:
        streams = len(set(self.streams))
        return f"<Dataset {self.source}: {len(self)} {self.schema.kind} samples, {streams} streams>"

    def take(self, indices: ArrayLike) -> "Dataset":
        """A view of some samples, chosen by indices or by a mask."""
        chosen = _as_indices(indices)
        labels = None if self.labels is None else self.labels[chosen]
        return replace(
            self, streams=self.streams[chosen], labels=labels, positions=self.positions[chosen]
        )

    def with_streams(self, ids: ArrayLike) -> "Dataset":
        """The same samples under other stream ids."""
        streams = np.array([as_text(id_) for id_ in np.asarray(ids, object)], object)
        if len(streams) != len(self):
            raise DataError(f"got {len(streams)} stream ids for {len(self)} samples")
        return replace(self, streams=streams)

    def rows_by_stream(self) -> dict[str, Indices]:
        """Each stream's sample indices in time order; ties and untimed samples in row order."""
        times = self.origin.times
        return group(self.streams, None if times is None else times[self.positions])

    def identity(self) -> dict[str, list[str]]:
        """What tells the samples apart in a file of predictions: their paths or times, as text."""
        return {
            name: [as_text(cell) for cell in cells[self.positions]]
            for name, cells in self.origin.identity.items()
        }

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


def factorize(cells: Any) -> tuple[list[Any], Indices]:
    """The distinct cells in order of appearance, and each cell's index among them."""
    code_of = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    return list(code_of), np.fromiter(map(code_of.__getitem__, cells), np.intp, len(cells))


def group(streams: Texts, times: NDArray[np.float64] | None) -> dict[str, Indices]:
    names, codes = factorize(streams)
    order = np.lexsort((codes,) if times is None else (times, codes))
    rows = dict(zip(names, np.split(order, np.cumsum(np.bincount(codes)))[:-1], strict=True))
    return {name: rows[name] for name in natural_sorted(names)}


def _as_indices(indices: ArrayLike) -> NDArray[Any]:
    chosen = np.asarray(indices)
    return chosen if chosen.size else chosen.astype(np.intp)
