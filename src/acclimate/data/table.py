"""Named columns from any source, and their cells as text or as numbers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.cells import as_number, as_text, matching
from acclimate.data.dataset import Indices, Texts, factorize
from acclimate.errors import DataError, SampleError
from acclimate.messages import listed, printable, quoted

BLOCK_CELLS = 1 << 19


def block_rows(columns: int) -> int:
    """Enough rows that the work on a column outweighs the calls, and few enough to hold."""
    return min(max(BLOCK_CELLS // max(columns, 1), 1 << 11), 1 << 15)


class Source(ABC):
    """Named columns that can be read from top to bottom, any number of times."""

    folder = Path()  # what image paths are relative to
    x: Any = None  # the samples of an .npz, or of a mapping like one

    def __init__(self, source: str, names: Sequence[str]) -> None:
        self.source = source
        self.names = list(names)

    @abstractmethod
    def blocks(self, names: Sequence[str]) -> Iterator["Table"]:
        """The rows, some at a time, with at least these columns."""

    @abstractmethod
    def cells(self, name: str) -> Iterator[Any]:
        """The column's cells in turn, without holding them all."""

    @abstractmethod
    def whole(self) -> "Table":
        """All the rows at once, as deciding what the columns are needs."""

    def find(self, name: str, purpose: str) -> str:
        """This table's own spelling of a column's name."""
        found = matching(name, self.names)
        if not found:
            names = listed([*(["x"] if self.x is not None else []), *self.names], 30)
            raise DataError(f"{self.source} has no column {quoted(name)} {purpose}; it has {names}")
        if len(found) > 1:
            raise DataError(f"{self.source} has {len(found)} columns named {quoted(name)}")
        return found[0]

    def empty(self) -> DataError:
        return DataError(f"{self.source} has no rows of data")


class Table(Source):
    """Columns are converted when asked for. Bad cells are gathered in `faults`, by row."""

    decimal: str | None = "."  # the mark in numbers that are text, or `None` if that is in doubt

    def __init__(self, source: str, names: Sequence[str], rows: range | Indices) -> None:
        super().__init__(source, names)
        self.rows = rows  # each row's number in messages
        self.faults: dict[int, str] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def whole(self) -> "Table":
        return self

    def blocks(self, names: Sequence[str]) -> Iterator["Table"]:
        step = block_rows(len(names))
        return (self._part(names, slice(at, at + step)) for at in range(0, len(self), step))

    @abstractmethod
    def _part(self, names: Sequence[str], rows: slice) -> "Table": ...

    @abstractmethod
    def plain(self, name: str) -> NDArray[Any] | None:
        """The column as numbers or `datetime64`, if no cell needs a closer look."""

    @abstractmethod
    def distinct(self, name: str) -> tuple[list[Any], Indices]:
        """The column's distinct cells, and each row's index among them."""

    @abstractmethod
    def column(self, name: str) -> Any:
        """The column as it is held: a NumPy or Arrow array."""

    def is_categorical(self, name: str) -> bool:
        """Whether the source itself declares the column categorical."""
        return False

    def coded(self, name: str, convert: Callable[[Any], str]) -> tuple[Texts, Indices]:
        """The column's distinct cells as text, and each row's index among them."""
        return self._convert(name, convert, np.array("", object))

    def numbers(self, name: str) -> NDArray[np.float64]:
        plain = self.plain(name)
        if plain is not None and plain.dtype.kind in "biuf":
            numbers = plain.astype(np.float64)
        else:
            numbers = self.converted(name, self.number)
        self.blame(np.isinf(numbers), name, "the value is infinite")
        return numbers

    def number(self, cell: Any) -> float:
        return as_number(cell, self.decimal)

    def converted(self, name: str, convert: Callable[[Any], float]) -> NDArray[np.float64]:
        values, codes = self._convert(name, convert, np.array(np.nan))
        return values[codes]

    def _convert(
        self, name: str, convert: Callable[[Any], Any], blank: NDArray[Any]
    ) -> tuple[NDArray[Any], Indices]:
        """Convert each distinct cell once. One that cannot be converted is a fault, and `blank`."""
        cells, codes = self.distinct(name)
        values = np.full(len(cells), blank)
        causes = {}
        for code, cell in enumerate(cells):
            try:
                values[code] = convert(cell)
            except SampleError as error:
                causes[code] = str(error)
        for row in np.flatnonzero(np.isin(codes, list(causes))).tolist() if causes else ():
            self.fault(row, name, causes[codes[row]])
        return values, codes

    def fault(self, row: int, name: str, cause: str) -> None:
        self.faults.setdefault(row, f"column {quoted(name)}: {cause}")

    def blame(self, rows: NDArray[np.bool_], name: str, cause: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            self.fault(row, name, cause)


class MemoryTable(Table):
    """Columns that are NumPy arrays, of Python objects if need be, or spooled ones."""

    def __init__(
        self,
        source: str,
        columns: Sequence[tuple[Any, NDArray[Any]]],
        rows: range | Indices,
        categorical: Sequence[Any] = (),
    ) -> None:
        super().__init__(source, [as_text(name) for name, _ in columns], rows)
        self._columns: Mapping[str, NDArray[Any]] = {as_text(name): c for name, c in columns}
        self._categorical = {as_text(name) for name in categorical}

    def plain(self, name: str) -> NDArray[Any] | None:
        column = self.column(name)
        return column if column.dtype.kind in "biufM" else None

    def distinct(self, name: str) -> tuple[list[Any], Indices]:
        column = self.column(name)
        if column.dtype.kind in "biufM":
            cells, codes = np.unique(column, return_inverse=True)
            return list(cells), codes
        try:
            return factorize(column.tolist())
        except TypeError:  # lists or images, which have no hash
            return column.tolist(), np.arange(len(column))

    def cells(self, name: str) -> Iterator[Any]:
        return iter(self._columns[name])

    def is_categorical(self, name: str) -> bool:
        return name in self._categorical

    def _part(self, names: Sequence[str], rows: slice) -> Table:
        columns = [(name, self.column(name, rows)) for name in names]
        return MemoryTable(self.source, columns, self.rows[rows])

    def column(self, name: str, rows: slice = slice(None)) -> NDArray[Any]:
        column = self._columns[name]
        if column.shape not in ((len(self),), (len(self), 1)):
            raise DataError(
                f"{self.source}: {printable(name)} has shape {column.shape}; "
                f"expected one value for each of the {len(self):,} samples"
            )
        return column[rows].reshape(-1)
