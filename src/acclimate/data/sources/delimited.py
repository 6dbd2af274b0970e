"""CSV and TSV. Every cell is read as text, so that `007` and `NA` reach the caller as written."""

import csv
import lzma
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from acclimate.data.cells import IN_DOUBT, as_text
from acclimate.data.dataset import Indices
from acclimate.data.sources.arrow import ArrowBlock, characters
from acclimate.data.sources.decimals import marks_in, sure_mark
from acclimate.data.sources.header import SEARCHED_ROWS, find_header, unit_rows, units_note
from acclimate.data.sources.text import LONGEST_ROW, TextFile
from acclimate.data.table import Block, Table, block_rows
from acclimate.errors import DataError
from acclimate.messages import printable, quoted

SEPARATORS = ",;\t|"
PARSED_BYTES = LONGEST_ROW  # at a time; Arrow reads up to 32 times this ahead
BLOCK_BYTES = 16 << 20
Part = tuple[dict[str, Any], Indices]  # columns of text, and each row's number in the file


class TextTable(Table):
    """Parsed anew, a block at a time, whenever it is gone through; or once, if it is held."""

    def __init__(self, source: str, path: Path, key: str, encoding: str | None, hold: bool) -> None:
        super().__init__(source, [])
        with self._explained():
            self._file = TextFile(source, path, encoding)
            self._read_header(self._file.head(SEARCHED_ROWS + 10), key)
        self._held = list(self._parts()) if hold else None

    def blocks(self, names: Sequence[str]) -> Iterator[Block]:
        parts = _ahead(self._parts()) if self._held is None else self._held
        return (ArrowBlock(*part) for part in parts)

    def decimal_mark(self, block: Block, names: Sequence[str], saved: str | None) -> str | None:
        if not (marks := marks_in(block, names)):
            return None
        if self._separator == "," and marks == ".":
            return "."
        # A semicolon is the sign of a country that may write a point between thousands.
        usual = IN_DOUBT if self._separator == ";" or "," in marks else "."
        return sure_mark([block], names) or sure_mark(self.blocks(names), names) or saved or usual

    def _read_header(self, lines: list[str], key: str) -> None:
        """Choose the separator that gives the best header."""
        layouts = []
        for separator in SEPARATORS:
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            rows, ends = [], []
            with suppress(csv.Error):  # a very long field, which can only come after the header
                for row in reader:
                    rows.append(row)
                    ends.append(reader.line_num)
            layouts.append((*find_header(rows, key), separator, rows, ends))
        (keyed, _), at, self._separator, rows, ends = max(layouts, key=lambda layout: layout[0])
        if not keyed and "\0" in "".join(lines[:1]):  # as in UTF-16
            raise self._file.undecodable(1)
        if not rows or not rows[at]:
            raise DataError(f"{self.source} is empty")
        self.names, units = list(map(as_text, rows[at])), unit_rows(rows[at:], key)
        self._skipped = ends[at + units]
        self.notes = [units_note(ends[at] + 1, units)] if units else []

    def _parts(self) -> Iterator[Part]:
        """Blocks of the rows that are not blank, trimmed."""
        for data, numbers in self._numbered():
            columns = [_trimmed(column.combine_chunks()) for column in data.columns]
            if not np.from_dlpack(pc.binary_length(columns[0])).all():
                filled = reduce(pc.add, map(pc.binary_length, columns))
                columns = [column.filter(filled.cast(pa.bool_())) for column in columns]
                numbers = numbers[np.from_dlpack(filled) > 0]
            if len(numbers):
                yield dict(zip(self.names, columns, strict=True)), numbers

    def _numbered(self) -> Iterator[tuple[Any, Indices]]:
        skipped: list[int] = []  # the numbers of rows that Arrow left out; it may be ahead of us
        uneven: list[Any] = []

        def skip_or_stop(row: Any) -> str:
            skipped.append(row.number)
            if not row.text.replace(self._separator, "").strip():
                return "skip"
            uneven.append(row)
            # A logger that is still writing, or lost its power, ends in mid-line.
            short = len(uneven) == 1 and row.actual_columns < row.expected_columns
            return "skip" if short and row.text.encode() == self._file.unfinished else "error"

        last, final = self._skipped, ""
        with self._explained(uneven):
            for data in _joined(self._parsed(skip_or_stop), block_rows(len(self.names))):
                numbers = np.arange(len(data) + len(skipped)) + last + 1
                numbers = np.setdiff1d(numbers, skipped, True)[: len(data)]
                last, final = numbers[-1], data.columns[-1][-1].as_py()
                del skipped[: np.searchsorted(skipped, last)]
                yield data, numbers
        cut = [f"not used: row {row.number}, the last, which is cut short" for row in uneven]
        self.notes = list(dict.fromkeys(self.notes + cut))
        pa.default_memory_pool().release_unused()  # or a fifth more memory: NumPy cannot reuse it
        # A quote left open in the last column swallows the rest of the file, and Arrow allows it.
        separators = (line.count(self._separator) for line in final.splitlines()[1:])
        if len(self.names) - 1 in separators:
            raise DataError(f"{self.source}, row {last}: a quote is opened and never closed")

    def _parsed(self, on_uneven_row: Callable[[Any], str]) -> Iterator[Any]:
        names = [str(k) for k in range(len(self.names))]
        reading = pyarrow.csv.ReadOptions(
            column_names=names, skip_rows=self._skipped, use_threads=False, block_size=PARSED_BYTES
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_uneven_row,
        )
        types = dict.fromkeys(names, pa.string())
        converting = pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False)
        return pyarrow.csv.open_csv(self._file.open(), reading, parsing, converting)

    @contextmanager
    def _explained(self, uneven: Sequence[Any] = ()) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, EOFError, OSError, lzma.LZMAError) as error:
            cause = printable(str(error))
            if "Could not skip" in cause or "Empty CSV" in cause:
                raise self.empty() from None
            if "straddl" in cause:
                raise self._file.overlong() from None
            if row := next(iter(uneven), None):
                raise DataError(
                    f"{self.source}, row {row.number}: the header has {row.expected_columns} "
                    f"fields, but {quoted(row.text)} has {row.actual_columns}"
                ) from None
            raise DataError(f"{self.source} cannot be read as a table: {cause}") from None


def _ahead(parts: Iterator[Part]) -> Iterator[Part]:
    """Parses the next part on a thread while the caller converts this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, parts, None)
        while (part := coming.result()) is not None:
            coming = pool.submit(next, parts, None)
            yield part


def _joined(batches: Iterator[Any], rows: int) -> Iterator[Any]:
    """Tables of about that many rows, and never of none. That halves the time for 400 columns."""
    held: list[Any] = []
    for batch in filter(len, batches):
        held.append(batch)
        if sum(map(len, held)) >= rows or len(held) * PARSED_BYTES >= BLOCK_BYTES:
            yield pa.Table.from_batches(held)
            held = []
    if held:
        yield pa.Table.from_batches(held)


def _trimmed(texts: Any) -> Any:
    if characters(texts).min(initial=127) > ord(" "):
        return texts
    if pc.starts_with(texts, ' "').true_count:  # Arrow takes a quote after padding for text
        texts = pc.replace_substring_regex(texts, r'^ +"([^"]*)" *$', r"\1")
    return pc.utf8_trim_whitespace(texts)
