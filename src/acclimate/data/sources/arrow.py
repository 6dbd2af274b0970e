"""Arrow tables, Polars DataFrames, and Parquet files or partitioned folders."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from acclimate.data.cells import MISSING, as_text
from acclimate.data.dataset import Indices
from acclimate.data.strings import string_array
from acclimate.data.table import Block, Table, block_rows
from acclimate.errors import DataError
from acclimate.messages import printable, quoted

FEW_ROWS = 64  # at a time, where a cell may hold a photo
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ArrowBlock(Block):
    """A block whose columns are Arrow arrays, which convert a column of text in one call."""

    def plain(self, name: str) -> NDArray[Any] | None:
        column = self.columns[name]
        if types.is_string(column.type) or types.is_large_string(column.type):
            column = self._parsed(column)
        if types.is_integer(column.type) or types.is_floating(column.type):
            return _to_numpy(column)
        if types.is_timestamp(column.type) and not column.null_count:
            return _to_numpy(column.cast(pa.int64())).view(f"datetime64[{column.type.unit}]")
        return None

    def distinct(self, name: str) -> tuple[list[Any], Indices]:
        column = self.columns[name]
        if types.is_nested(column.type) or types.is_null(column.type):
            return column.to_pylist(), np.arange(len(column))
        coded = pc.dictionary_encode(column, null_encoding="encode")
        return list(_cells(coded.dictionary)), _to_numpy(coded.indices).astype(np.intp)

    def cells(self, name: str, rows: Indices | None = None) -> Iterator[Any]:
        column = self.columns[name]
        if rows is not None:
            buffers = [None, pa.py_buffer(rows.astype(np.int64))]
            return iter(_cells(column.take(pa.Array.from_buffers(pa.int64(), len(rows), buffers))))
        parts = (column.slice(start, FEW_ROWS) for start in range(0, len(column), FEW_ROWS))
        return (cell for part in parts for cell in _cells(part))

    def _parsed(self, texts: Any) -> Any:
        """A shortcut for text that is all numbers or all ISO dates; other text stays as it is."""
        # Arrow is slow to refuse a whole column, so each form is first tried on a few cells.
        parsers: list[Any] = [self._numbers, self._numbers_with_gaps]
        parsers += [partial(pc.cast, target_type=pa.timestamp("us", tz)) for tz in (None, "UTC")]
        for parse in parsers:
            with suppress(pa.ArrowInvalid):
                parse(texts[:8])
                return parse(texts)
        return texts

    def _numbers(self, texts: Any) -> Any:
        if self.decimal != ".":  # a point then needs a closer look, so it must not parse
            texts = pc.replace_substring(texts, ".", "..")
        if self.decimal == ",":
            texts = pc.replace_substring(texts, ",", ".")
        return texts.cast(pa.float64())

    def _numbers_with_gaps(self, texts: Any) -> Any:
        missing = pc.is_in(pc.ascii_lower(texts), string_array(MISSING))
        return self._numbers(pc.if_else(missing, string_array(["nan"])[0].cast(texts.type), texts))


class ArrowTable(Table):
    def __init__(self, frame: Any) -> None:
        with _explained("the table cannot be read"):
            self._data = pa.table(frame)
        super().__init__("the table", list(map(as_text, self._data.column_names)))
        self.categorical = _dictionaries(self._data.schema)

    def blocks(self, names: Sequence[str]) -> Iterator[Block]:
        data = self._data.select([self.names.index(name) for name in names])
        step = _batch_rows(data.schema)
        for start in range(0, len(data), step):
            # A copy, so that it holds no other rows.
            columns = [pa.concat_arrays(c.chunks) for c in data.slice(start, step).columns]
            rows = np.arange(start, start + len(columns[0]))
            yield ArrowBlock(dict(zip(names, map(_ordinary, columns), strict=True)), rows)


class ParquetTable(Table):
    """Reads only the columns asked for. A folder's name such as site=007 is a column of text.

    `pyarrow.dataset` does that too, but imports pandas, as `pa.array` does.
    """

    def __init__(self, source: str, root: Path, files: list[Path]) -> None:
        self._files = {file: _partition(file.relative_to(root).parts[:-1]) for file in files}
        self._open = lru_cache(1)(_open)  # inference goes through each column on its own
        with _explained(f"{files[0]} cannot be read as Parquet"):
            schema = self._open(files[0])[0].schema_arrow
        names = list(map(as_text, schema.names))
        super().__init__(source, names + [n for n in self._files[files[0]] if n not in names])
        self.categorical = _dictionaries(schema)

    def blocks(self, names: Sequence[str]) -> Iterator[Block]:
        start = 1
        for path, partition in self._files.items():
            with _explained(f"{path} cannot be read as Parquet"):
                file, fields = self._open(path)
                if lacking := [n for n in names if n not in fields and n not in partition]:
                    raise DataError(f"{printable(str(path))} has no column {quoted(lacking[0])}")
                stored = {name: fields[name].name for name in names if name in fields}
                size = _batch_rows([fields[name] for name in stored])
                for batch in file.iter_batches(size, None, list(stored.values()), False):
                    columns = {n: pa.repeat(text, len(batch)) for n, text in partition.items()}
                    columns |= {name: _ordinary(batch[own]) for name, own in stored.items()}
                    yield ArrowBlock(columns, np.arange(start, start := start + len(batch)))


def characters(texts: Any) -> Any:
    """The bytes behind an array of text, signed so that those beyond ASCII are negative."""
    return np.frombuffer(texts.buffers()[2] or b"", np.int8)


def _open(path: Path) -> tuple[Any, dict[str, Any]]:
    from pyarrow.parquet import ParquetFile

    # Without these settings a whole row group is held in memory.
    file = ParquetFile(pa.OSFile(os.fsencode(path)), buffer_size=1 << 16, pre_buffer=False)
    return file, {as_text(field.name): field for field in file.schema_arrow}


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DataError(printable(f"{failure}: {error}")) from None


def _partition(folders: Sequence[str]) -> dict[str, str]:
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders)
    return {as_text(name): "" if text == NO_PARTITION else text for name, text in pairs}


def _dictionaries(schema: Any) -> list[str]:
    return [as_text(field.name) for field in schema if types.is_dictionary(field.type)]


def _batch_rows(fields: Any) -> int:
    kinds = " ".join(str(field.type) for field in fields)
    if "binary" in kinds:
        return FEW_ROWS
    return 8 * FEW_ROWS if "list" in kinds or "tensor" in kinds else block_rows(len(fields))


def _ordinary(column: Any) -> Any:
    """The column in a type that Arrow's functions take."""
    kind = column.type
    if types.is_dictionary(kind):
        return _ordinary(column.dictionary).take(column.indices)
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "arrow.uuid":
            return pa.array([raw and str(UUID(bytes=raw)) for raw in column.storage.to_pylist()])
        return _ordinary(column.storage)
    wider = {"string_view": pa.large_string(), "binary_view": pa.large_binary(), "halffloat": "f4"}
    if str(kind) in wider:
        return column.cast(wider[str(kind)])
    column.validate(full=True)  # a Parquet file's text need not be UTF-8
    return column


def _cells(column: Any) -> Any:
    kind = column.type
    if types.is_floating(kind):  # as a Python float, the float32 0.1 would be 0.10000000149
        return _to_numpy(column)
    if (
        hasattr(kind, "value_field")
        and types.is_floating(kind.value_type)
        and not column.null_count
    ):
        ends = np.cumsum(_to_numpy(pc.list_value_length(column)))
        return np.split(_to_numpy(column.flatten()), ends[:-1])
    try:
        return column.to_pylist()
    except (OverflowError, ValueError):  # a time that Python has no type for
        return column.cast(pa.string()).to_pylist()


def _to_numpy(numbers: Any) -> NDArray[Any]:
    # `to_numpy` imports pandas, as `pa.array` does.
    return numbers.to_numpy(zero_copy_only=False) if numbers.null_count else np.from_dlpack(numbers)
