"""CSV and TSV. Every cell is read as text, so that `007` and `NA` reach the caller as written."""

import csv
import io
import lzma
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from acclimate.data.cells import as_text
from acclimate.data.dataset import Indices
from acclimate.data.sources.arrow import ArrowTable, characters
from acclimate.data.sources.decimals import decimal_mark
from acclimate.data.sources.header import SEARCHED_ROWS, find_header
from acclimate.data.sources.packed import PackedFile
from acclimate.data.table import Source, Table, block_rows
from acclimate.errors import DataError
from acclimate.messages import printable, quoted

SEPARATORS = ",;\t|"
PARSED_BYTES = 1 << 20  # at a time; Arrow reads up to 32 times this ahead
BLOCK_BYTES = 16 << 20


class TextFile(Source):
    """Parsed anew, a block at a time, whenever it is gone through."""

    def __init__(
        self, source: str, path: Path, key: str, decimal: str | None, encoding: str | None
    ) -> None:
        self._encoding = encoding or "utf-8"
        with _explained(source):
            self._file = PackedFile(path)
            self._separator, self._skipped, self._header = _layout(self._file, key, encoding)
        if not self._header:
            raise DataError(f"{source} is empty")
        super().__init__(source, [as_text(name) for name in self._header])
        with _explained(source):
            self._decimal = decimal or decimal_mark(self._file, self._separator, self._columns)

    def blocks(self, names: Sequence[str]) -> Iterator[Table]:
        return (self._table(data, rows) for data, rows in self._parts())

    def cells(self, name: str) -> Iterator[Any]:
        return (cell for block in self.blocks([name]) for cell in block.cells(name))

    def whole(self) -> Table:
        if not (parts := list(self._parts())):
            raise self.empty()
        data, rows = zip(*parts, strict=True)
        table = self._table(pa.concat_tables(data), np.concatenate(rows))
        table.folder = self.folder
        return table

    def _table(self, data: Any, rows: Indices) -> Table:
        return ArrowTable(self.source, data, data.schema, rows, self._decimal)

    def _columns(self) -> Iterator[Any]:
        return (column for data, _ in self._parts() for column in data.columns)

    def _parts(self) -> Iterator[tuple[Any, Indices]]:
        """Blocks of the rows that are not blank, trimmed, and their numbers in the file."""
        for data, numbers in self._parse():
            columns = [_trimmed(column.combine_chunks()) for column in data.columns]
            data = pa.Table.from_arrays(columns, self._header)
            if not np.from_dlpack(pc.binary_length(columns[0])).all():
                lengths = reduce(pc.add, map(pc.binary_length, columns))
                data = data.filter(lengths.cast(pa.bool_()))
                numbers = numbers[np.from_dlpack(lengths) > 0]
            if len(data):
                yield data, numbers

    def _parse(self) -> Iterator[tuple[Any, Indices]]:
        blank: list[int] = []  # the numbers of rows that Arrow skipped; it may be ahead of us
        last, final = self._skipped, ""
        with _explained(self.source):
            for data in _joined(self._batches(blank), block_rows(len(self.names))):
                numbers = np.arange(len(data) + len(blank)) + last + 1
                numbers = numbers[~np.isin(numbers, blank)][: len(data)]
                last = numbers[-1]
                del blank[: np.searchsorted(blank, last)]
                yield data, numbers
                final = data.columns[-1][-1].as_py()
        pa.default_memory_pool().release_unused()  # NumPy cannot reuse what Arrow holds on to
        # A quote left open in the last column swallows the rest of the file, and Arrow allows it.
        separators = (line.count(self._separator) for line in final.splitlines()[1:])
        if len(self.names) - 1 in separators:
            raise DataError(f"{self.source}, row {last}: a quote is opened and never closed")

    def _batches(self, blank: list[int]) -> Iterator[Any]:
        uneven = []

        def skip_if_blank(row: Any) -> str:
            if row.text.replace(self._separator, "").strip():
                uneven.append(row)
                return "error"
            blank.append(row.number)
            return "skip"

        names = [str(k) for k in range(len(self.names))]
        reading = pyarrow.csv.ReadOptions(
            column_names=names,
            skip_rows=self._skipped,
            use_threads=False,
            block_size=PARSED_BYTES,
            encoding=self._encoding,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=skip_if_blank,
        )
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        try:
            with self._file.open() as file:
                yield from pyarrow.csv.open_csv(file, reading, parsing, converting)
        except pa.ArrowInvalid as error:
            if "Could not skip" in str(error):
                raise self.empty() from None
            if not uneven:
                raise
            raise DataError(
                f"{self.source}, row {uneven[0].number}: the header has {len(names)} fields, "
                f"but {quoted(uneven[0].text)} has {uneven[0].actual_columns}"
            ) from None


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except (UnicodeDecodeError, pa.ArrowException, EOFError, OSError, lzma.LZMAError) as error:
        if isinstance(error, UnicodeDecodeError) or "invalid UTF8" in str(error):
            raise DataError(f"{source} is not UTF-8 text; save it as CSV UTF-8") from None
        if "straddl" in str(error):
            raise DataError(
                f"{source} has a row of over {PARSED_BYTES >> 20} MB, "
                "or a quote that is opened and never closed"
            ) from None
        raise DataError(f"{source} cannot be read as a table: {printable(str(error))}") from None


def _layout(file: PackedFile, key: str, encoding: str | None) -> tuple[str, int, list[str]]:
    """The separator that gives the best header, the number of lines above it, and its names."""
    with io.TextIOWrapper(file.open(), encoding=encoding or "utf-8-sig") as text:
        lines = list(islice(text, SEARCHED_ROWS))
    layouts = []
    for separator in SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = []
        with suppress(csv.Error):  # a very long field, which can only come after the header
            for row in reader:
                rows.append((row, reader.line_num))
        score, index = find_header([row for row, _ in rows], key)
        header, end = rows[index] if rows else ([], 0)
        layouts.append((score, separator, end, header))
    return max(layouts, key=lambda layout: layout[0])[1:]


def _joined(batches: Iterator[Any], rows: int) -> Iterator[Any]:
    """Tables of about that many rows, and never of none."""
    held: list[Any] = []
    for batch in filter(len, batches):
        held.append(batch)
        if sum(map(len, held)) >= rows or len(held) * PARSED_BYTES >= BLOCK_BYTES:
            yield pa.Table.from_batches(held)
            held = []
    if held:
        yield pa.Table.from_batches(held)


def _trimmed(texts: Any) -> Any:
    spaceless = characters(texts).min(initial=127) > ord(" ")
    return texts if spaceless else pc.utf8_trim_whitespace(texts)
