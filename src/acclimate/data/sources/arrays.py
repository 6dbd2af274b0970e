"""Mappings of arrays, .npz files and pandas DataFrames."""

import math
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from acclimate.data.spools import SpooledArray
from acclimate.data.table import MemoryTable, Table
from acclimate.errors import DataError
from acclimate.messages import printable

UNPACKED_BYTES = 1 << 20  # at a time


def from_mapping(source: str, arrays: Mapping[Any, Any]) -> Table:
    """`x` holds the samples if it has rows of its own; else every entry is a table's column."""
    columns = {name: as_column(cells) for name, cells in arrays.items()}
    x = columns.pop("x") if "x" in columns and len(columns["x"].shape) > 1 else None
    first = next(iter(columns.values()), np.empty(0)) if x is None else x
    table = MemoryTable(source, list(columns.items()), range(first.shape[0]))
    table.x = x
    return table


def from_npz(source: str, path: Path) -> Table:
    arrays = {}
    try:
        with ZipFile(path) as archive:
            for member in archive.infolist():
                with archive.open(member) as file:
                    arrays[member.filename.removesuffix(".npy")] = _read_array(file)
    except (BadZipFile, ValueError, EOFError, zlib.error) as error:
        raise DataError(f"{source} is not a readable .npz file: {printable(str(error))}") from None
    return from_mapping(source, arrays)


def from_pandas(frame: Any) -> Table:
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    columns = [(name, from_series(series)) for name, series in frame.items()]
    categorical = [name for name, dtype in frame.dtypes.items() if dtype.name == "category"]
    return MemoryTable("the DataFrame", columns, range(len(frame)), categorical)


def _read_array(file: IO[bytes]) -> Any:
    first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    shape, by_column, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError(
            f"{file.name} holds pickled objects, which are never loaded; save text as .astype(str)"
        )
    if math.prod(shape) * dtype.itemsize <= UNPACKED_BYTES:
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
    if not by_column:
        return _unpacked(file, shape, dtype)
    # In Fortran order, which is how pandas gives its values, a row lies all over the file.
    cells, rows = _unpacked(file, (math.prod(shape),), dtype), SpooledArray(dtype, shape[1:])
    step = max(256, UNPACKED_BYTES // rows.row_bytes)
    for start in range(0, shape[0], step):
        count = min(step, shape[0] - start)
        columns = [cells[at : at + count] for at in range(start, len(cells), shape[0])]
        rows.extend(np.concatenate(columns).reshape((count, *shape[1:]), order="F"))
    return rows


def _unpacked(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any]) -> SpooledArray:
    rows = SpooledArray(dtype, shape[1:])
    step = max(1, UNPACKED_BYTES // rows.row_bytes)
    while count := min(step, shape[0] - len(rows)):
        content = file.read(count * rows.row_bytes)
        if len(content) < count * rows.row_bytes:
            raise EOFError(f"{file.name} is cut short")
        rows.extend(np.ndarray((count, *shape[1:]), dtype, content))
    return rows


def as_column(cells: Any) -> Any:
    if isinstance(cells, SpooledArray):
        return cells
    if hasattr(cells, "iloc") and cells.ndim == 1:
        return from_series(cells)
    if not isinstance(cells, list | tuple):
        return np.atleast_1d(cells)
    # NumPy would turn a list that mixes text and numbers into text, and PIL images into pixels.
    nested = all(isinstance(cell, list | tuple | np.ndarray) for cell in cells)
    if nested and len({len(cell) for cell in cells}) == 1:
        try:
            return np.asarray(cells)
        except ValueError:
            pass  # of mixed sizes, as photos are
    return np.fromiter(cells, object, len(cells))


def from_series(series: Any) -> NDArray[Any]:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biufM":
        return series.to_numpy()
    if series.dtype.name in ("str", "string", "category"):  # one object for each distinct cell
        codes, cells = series.factorize()
        return np.append(cells.to_numpy(object), np.array(None))[codes]
    return np.where(series.isna().to_numpy(), np.array(None), series.astype(object).to_numpy())
