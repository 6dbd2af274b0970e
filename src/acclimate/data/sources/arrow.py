"""Arrow tables and Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

from acclimate.data.cells import MISSING, as_text
from acclimate.data.dataset import Indices
from acclimate.data.table import Table, block_rows
from acclimate.errors import DataError
from acclimate.messages import printable

BATCH_ROWS = 64  # few, since a row may hold a photo


class ArrowTable(Table):
    def __init__(
        self, source: str, data: Any, schema: Any, rows: range | Indices, decimal: str | None = "."
    ) -> None:
        super().__init__(source, [as_text(name) for name in schema.names], rows)
        self.decimal = decimal
        self._data = data
        self._fields = dict(zip(self.names, schema, strict=True))
        self._index = {name: k for k, name in reversed(list(enumerate(self.names)))}

    def plain(self, name: str) -> NDArray[Any] | None:
        column = self.column(name)
        if types.is_string(column.type) or types.is_large_string(column.type):
            column = self._parsed(column)
        if types.is_integer(column.type) or types.is_floating(column.type):
            return _to_numpy(column)
        if types.is_timestamp(column.type) and not column.null_count:
            return _to_numpy(column.cast(pa.int64())).view(f"datetime64[{column.type.unit}]")
        return column.to_numpy(zero_copy_only=False) if types.is_timestamp(column.type) else None

    def distinct(self, name: str) -> tuple[list[Any], Indices]:
        column = self.column(name)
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
        # Arrow is slow to refuse a whole column, so each form is first tried on a few cells.
        for parse in self._numbers, self._numbers_with_gaps, _timestamps:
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
        missing = pc.is_in(pc.ascii_lower(texts), pa.array(MISSING))
        return self._numbers(pc.if_else(missing, "nan", texts))

    def _part(self, names: Sequence[str], rows: slice) -> Table:
        return self._block(self._data[rows], self.rows[rows])

    def _block(self, data: Any, rows: range | Indices) -> Table:
        return ArrowTable(self.source, data, data.schema, rows, self.decimal)

    def column(self, name: str) -> Any:
        column = self._chunks(name).combine_chunks()  # a copy, so that it holds no other rows
        return column.dictionary_decode() if self.is_categorical(name) else column

    def _chunks(self, name: str) -> Any:
        return self._data.column(self._index[name])

    def _batches(self, name: str) -> Iterator[Any]:
        for chunk in self._chunks(name).chunks:
            for start in range(0, len(chunk), BATCH_ROWS):
                yield chunk.slice(start, BATCH_ROWS)


class ParquetTable(ArrowTable):
    """Reads only the columns asked for."""

    def blocks(self, names: Sequence[str]) -> Iterator[Table]:
        stored, start = [self._fields[name].name for name in names], 0
        for batch in self._data.iter_batches(
            block_rows(len(names)), columns=stored, use_threads=False
        ):
            yield self._block(pa.table(batch), self.rows[start : start + len(batch)])
            start += len(batch)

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
            ParquetFile(raw, buffer_size=1 << 16, pre_buffer=False) as file,
        ):
            rows = range(1, file.metadata.num_rows + 1)
            yield ParquetTable(source, file, file.schema_arrow, rows)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{source} cannot be read as Parquet: {printable(str(error))}") from None


def characters(texts: Any) -> Any:
    """The bytes behind an array of text, signed so that those beyond ASCII are negative."""
    return np.frombuffer(texts.buffers()[2] or b"", np.int8)


def _timestamps(texts: Any) -> Any:
    return texts.cast(pa.timestamp("us"))


def _to_numpy(numbers: Any) -> NDArray[Any]:
    # `to_numpy` imports pandas where that is installed, which takes longer than most reads.
    return numbers.to_numpy(zero_copy_only=False) if numbers.null_count else np.from_dlpack(numbers)
