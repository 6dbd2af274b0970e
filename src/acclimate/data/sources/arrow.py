"""Arrow tables and Parquet files."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from acclimate.data.cells import MISSING, as_text, printable
from acclimate.data.dataset import Indices
from acclimate.data.table import Table
from acclimate.errors import DataError

BATCH_ROWS = 64  # few, since a row may hold a photo
_MISSING = f"(?i)^({'|'.join(map(re.escape, MISSING))})$"


class ArrowTable(Table):
    def __init__(self, source: str, data: Any, schema: Any, rows: Sequence[int] | Indices) -> None:
        super().__init__(source, [as_text(name) for name in schema.names], rows)
        self._data = data
        self._fields = dict(zip(self.names, schema, strict=True))

    def plain(self, name: str) -> NDArray[Any] | None:
        column = self._column(name)
        if types.is_string(column.type) or types.is_large_string(column.type):
            column = self._parsed(column)
        if types.is_integer(column.type) or types.is_floating(column.type):
            return _to_numpy(column)
        if types.is_timestamp(column.type) and not column.null_count:
            return _to_numpy(column.cast(pa.int64())).view(f"datetime64[{column.type.unit}]")
        return column.to_numpy(zero_copy_only=False) if types.is_timestamp(column.type) else None

    def distinct(self, name: str) -> tuple[list[Any], Indices]:
        column = self._column(name)
        if types.is_nested(column.type) or types.is_null(column.type):
            return column.to_pylist(), np.arange(len(column))
        coded = pc.dictionary_encode(column, null_encoding="encode")
        values = coded.dictionary
        # As a Python float, the float32 0.1 would be spelled 0.10000000149.
        cells = list(_to_numpy(values)) if types.is_floating(values.type) else values.to_pylist()
        return cells, _to_numpy(coded.indices).astype(np.intp)

    def cells(self, name: str) -> Iterator[Any]:
        for batch in self._batches(name):
            kind = batch.type
            flat = hasattr(kind, "value_field") and types.is_floating(kind.value_type)
            if flat and not batch.null_count:
                ends = np.cumsum(_to_numpy(pc.list_value_length(batch)))
                yield from np.split(_to_numpy(batch.flatten()), ends[:-1])
            else:
                yield from batch.to_pylist()

    def is_categorical(self, name: str) -> bool:
        return types.is_dictionary(self._fields[name].type)

    def _parsed(self, texts: Any) -> Any:
        """A shortcut for text that is all numbers or all ISO dates; other text stays as it is."""
        numbers = texts
        if self.decimal_comma:  # a point is then a fault, so it must not parse
            numbers = pc.replace_substring(pc.replace_substring(texts, ".", ".."), ",", ".")
        with suppress(pa.ArrowInvalid):
            return numbers.cast(pa.float64())
        with suppress(pa.ArrowInvalid):
            return pc.replace_substring_regex(numbers, _MISSING, "nan").cast(pa.float64())
        with suppress(pa.ArrowInvalid):
            return texts.cast(pa.timestamp("us"))
        return texts

    def _column(self, name: str) -> Any:
        column = self._chunks(name).combine_chunks()
        return column.dictionary_decode() if self.is_categorical(name) else column

    def _chunks(self, name: str) -> Any:
        return self._data.column(self.names.index(name))

    def _batches(self, name: str) -> Iterator[Any]:
        for chunk in self._chunks(name).chunks:
            for start in range(0, len(chunk), BATCH_ROWS):
                yield chunk.slice(start, BATCH_ROWS)


class ParquetTable(ArrowTable):
    """Reads only the columns asked for."""

    def _chunks(self, name: str) -> Any:
        stored = self._fields[name].name
        return self._data.read([stored], use_threads=False).column(stored)

    def _batches(self, name: str) -> Iterator[Any]:
        stored = self._fields[name].name
        for batch in self._data.iter_batches(BATCH_ROWS, columns=[stored], use_threads=False):
            yield batch.column(stored)


def from_arrow(source: Any) -> Table:
    data = pa.table(source)
    return ArrowTable("the table", data, data.schema, range(len(data)))


@contextmanager
def open_parquet(source: str, path: Path) -> Iterator[Table]:
    from pyarrow.parquet import ParquetFile

    try:
        # Without these settings a whole row group is held in memory.
        with (
            path.open("rb") as raw,
            ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False) as file,
        ):
            rows = range(1, file.metadata.num_rows + 1)
            yield ParquetTable(source, file, file.schema_arrow, rows)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{source} cannot be read as Parquet: {printable(str(error))}") from None


def _to_numpy(numbers: Any) -> NDArray[Any]:
    # `to_numpy` imports pandas where that is installed, which takes longer than most reads.
    return numbers.to_numpy(zero_copy_only=False) if numbers.null_count else np.from_dlpack(numbers)
