"""Mappings of arrays, .npz files and pandas DataFrames. They need no Arrow."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from acclimate.data.cells import as_number, as_text
from acclimate.data.dataset import Indices
from acclimate.data.numeric import unmasked
from acclimate.data.scratch import HELD_BYTES, DiskArray
from acclimate.data.table import Block, Table, block_rows
from acclimate.errors import DataError, SampleError
from acclimate.messages import printable

# What zipfile and NumPy raise on a damaged file.
DAMAGED = (
    BadZipFile,
    zlib.error,
    TokenError,
    ValueError,
    EOFError,
    OSError,
    RuntimeError,
    MemoryError,
)


class ArrayTable(Table):
    """Columns that are NumPy arrays, of Python objects if need be."""

    def __init__(
        self, source: str, columns: Iterable[tuple[Any, Any]], rows: Indices | None = None
    ) -> None:
        named = [(as_text(name), column) for name, column in columns]
        super().__init__(source, [name for name, _ in named])
        self._columns = dict(named)
        self.rows = np.arange(len(named[0][1]) if named else 0) if rows is None else rows

    def blocks(self, names: Sequence[str]) -> Iterator[Block]:
        count, step = len(self.rows), block_rows(len(names))
        for name in names:
            shape = self._columns[name].shape
            if shape[0] != count or (self.x is not None and shape[1:] not in ((), (1,))):
                raise DataError(
                    f"{self.source}: {printable(name)} has shape {shape}; "
                    f"expected one value for each of the {count:,} samples"
                )
        for start in range(0, count, step):
            rows = slice(start, start + step)
            yield Block(
                {name: _cells(self._columns[name][rows]) for name in names}, self.rows[rows]
            )


def _cells(rows: NDArray[Any]) -> NDArray[Any]:
    return rows.reshape(-1) if rows.size == len(rows) else np.fromiter(rows, object, len(rows))


def from_mapping(source: str, arrays: Mapping[Any, Any]) -> Table:
    """`x` holds the samples if it has rows of its own; else every entry is a table's column."""
    columns = dict(columns_of(arrays, list(arrays)))
    x = columns.pop("x") if "x" in columns and len(columns["x"].shape) > 1 else None
    if x is not None and x.dtype == object:  # as a frame of nullable columns gives it
        with suppress(SampleError):
            x = np.vectorize(as_number, [np.float64])(x)
    table = ArrayTable(source, columns.items(), None if x is None else np.arange(len(x)))
    table.x = x
    return table


def from_npz(source: str, path: Path) -> Table:
    arrays = {}
    try:
        with ZipFile(path) as archive:
            for member in archive.infolist():
                with archive.open(member) as file:
                    arrays[member.filename.removesuffix(".npy")] = (
                        np.lib.format.read_array(file, allow_pickle=False)
                        if member.file_size <= HELD_BYTES
                        else DiskArray.load(iter(partial(file.read, 1 << 20), b""))
                    )
    except DAMAGED as error:
        cause = printable(str(error))
        if "object" in cause.lower():
            cause = f"{printable(member.filename)} holds pickled objects; save text as .astype(str)"
        raise DataError(f"{source} is not a readable .npz file: {cause}") from None
    return from_mapping(source, arrays)


def from_pandas(frame: Any) -> Table:
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    table = ArrayTable("the DataFrame", [(n, from_series(series)) for n, series in frame.items()])
    table.categorical = [
        as_text(n) for n, dtype in frame.dtypes.items() if dtype.name == "category"
    ]
    return table


def column_names(frame: Any) -> list[Any]:
    """Of a dict, a row, or a table of pandas, Polars or Arrow."""
    if hasattr(frame, "keys"):
        return list(frame.keys())
    return list(frame.column_names if hasattr(frame, "column_names") else frame.columns)


def columns_of(frame: Any, names: Iterable[Any]) -> list[tuple[Any, Any]]:
    return [(name, as_column(frame[name])) for name in names]


def as_column(cells: Any) -> Any:
    if isinstance(cells, DiskArray):
        return cells if cells.shape else cells.mapped().reshape(1)
    if hasattr(cells, "iloc") and cells.ndim == 1:
        return from_series(cells)
    if _loses_cells(cells):
        cells = cells.to_pylist() if hasattr(cells, "to_pylist") else cells.to_list()
    if not isinstance(cells, list | tuple):
        column = np.atleast_1d(unmasked(cells))
        return column.astype("m8[us]") if column.dtype.kind == "m" else column
    # NumPy would turn a list that mixes text and numbers into text, and PIL images into pixels.
    nested = all(isinstance(cell, list | tuple | np.ndarray) for cell in cells)
    if nested and len({len(cell) for cell in cells}) == 1:
        try:
            return np.asarray(cells)
        except ValueError:
            pass  # of mixed sizes, as photos are
    return np.fromiter(cells, object, len(cells))


def _loses_cells(cells: Any) -> bool:
    """Given a null of Arrow or Polars, NumPy rounds long integers, or puts a level in its place."""
    nulls = getattr(cells, "null_count", 0)
    kind = str(cells.type if hasattr(cells, "type") else getattr(cells, "dtype", ""))
    return bool((nulls() if callable(nulls) else nulls) and re.match("(?i)u?int64|dict", kind))


def from_series(series: Any) -> NDArray[Any]:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biufM":
        return series.to_numpy()
    if series.dtype.name in ("str", "string", "category"):  # one object for each distinct cell
        codes, cells = series.factorize()
        return np.append(cells.to_numpy(object), np.array(None))[codes]
    return np.where(series.isna().to_numpy(), np.array(None), series.astype(object).to_numpy())
