"""Named columns from any source, read a block of rows at a time."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.cells import as_number, matching
from acclimate.data.dataset import Indices, distinct
from acclimate.errors import DataError, SampleError
from acclimate.messages import listed, option, quoted

BLOCK_CELLS = 1 << 19
HEAD_CELLS = 200


def block_rows(columns: int) -> int:
    """Enough rows that the work on a column outweighs the calls, and few enough to hold."""
    return min(max(BLOCK_CELLS // max(columns, 1), 1 << 11), 1 << 15)


class Table(ABC):
    """Named columns that can be read from top to bottom, any number of times."""

    folder = Path()  # what the paths in its cells are relative to
    x: Any = None  # the samples of an .npz, or of a mapping like one
    categorical: Collection[str] = ()  # the columns that the source itself declares so

    def __init__(self, source: str, names: Sequence[str]) -> None:
        self.source, self.names = source, list(names)
        self.notes: list[str] = []  # on rows that are not read
        self.left_out: dict[str, str] = {}  # column -> why it is no feature

    @abstractmethod
    def blocks(self, names: Sequence[str]) -> Iterator["Block"]:
        """The rows, some at a time, with at least these columns."""

    def decimal_mark(self, block: "Block", names: Sequence[str], saved: str | None) -> str | None:
        """The mark in these columns of numbers, from `block` on; `None` while nothing tells."""
        return saved

    def head(self, name: str, count: int) -> list[Any]:
        """The column's first cells that are not empty."""
        cells = (cell for block in self.blocks([name]) for cell in block.cells(name))
        some = islice(cells, HEAD_CELLS)
        filled = (c for c in some if c is not None and not (isinstance(c, str) and not c))
        return list(islice(filled, count))

    def counts(self, name: str) -> Counter[Any]:
        """How often each cell occurs. Cells that cannot be compared raise `TypeError`."""
        counts: Counter[Any] = Counter()
        for block in self.blocks([name]):
            cells, codes = block.distinct(name)
            counts.update(dict(zip(cells, np.bincount(codes).tolist(), strict=True)))
        return counts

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


@dataclass
class Block:
    """Some rows, as NumPy columns that are converted when asked for. Bad cells become `faults`."""

    columns: Mapping[str, Any]
    rows: range | Indices  # each row's number in messages
    decimal: str = "."  # the mark in numbers that are text
    faults: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def plain(self, name: str) -> NDArray[Any] | None:
        """The column as numbers or `datetime64`, if no cell needs a closer look."""
        column = self.columns[name]
        return column if column.dtype.kind in "biufM" else None

    def distinct(self, name: str) -> tuple[list[Any], Indices]:
        """The column's distinct cells, and each row's index among them."""
        return distinct(self.columns[name])

    def cells(self, name: str, rows: Indices | None = None) -> Iterator[Any]:
        return iter(self.columns[name] if rows is None else self.columns[name][rows])

    def numbers(self, name: str, missing: Collection[str] = ()) -> NDArray[np.float64]:
        plain = self.plain(name)
        if plain is not None and plain.dtype.kind in "biuf":
            return plain.astype(np.float64, copy=False)
        values, codes = self.convert(name, partial(self._number, missing), np.nan)
        return np.array(values, np.float64)[codes]

    def _number(self, missing: Collection[str], cell: Any) -> float:
        try:
            return as_number(cell, self.decimal, missing)
        except SampleError as error:
            hint = ""
            if isinstance(cell, str) and re.fullmatch(r"[-+]?\d+[.,]\d+", cell):
                hint = f"; if that is its decimal mark, give {option('decimal')}"
            elif isinstance(cell, str) and not any(map(str.isdigit, cell)):
                hint = f"; if it means missing, name it when fitting with {option('missing')}"
            raise SampleError(f"{error}{hint}") from None

    def convert(self, name: str, convert: Callable[[Any], Any], blank: Any) -> tuple[Any, Indices]:
        """The distinct cells converted, and each row's index among them. A fault is `blank`."""
        cells, codes = self.distinct(name)
        values, causes = [], {}
        for code, cell in enumerate(cells):
            try:
                values.append(convert(cell))
            except SampleError as error:
                values.append(blank)
                causes[code] = str(error)
        for row in np.flatnonzero(np.isin(codes, list(causes))).tolist() if causes else ():
            self.fault(row, name, causes[codes[row]])
        return values, codes

    def fault(self, row: int, name: str, cause: str) -> None:
        self.faults.setdefault(row, f"column {quoted(name)}: {cause}")

    def blame(self, rows: NDArray[np.bool_], name: str, cause: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            self.fault(row, name, cause)
