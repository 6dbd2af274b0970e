"""CSV and TSV. Every cell is read as text, so that `007` and `NA` reach the caller as written."""

import csv
import io
import lzma
from contextlib import suppress
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from acclimate.data.cells import printable, quoted
from acclimate.data.sources.arrow import ArrowTable
from acclimate.data.sources.header import SEARCHED_ROWS, find_header
from acclimate.data.table import Table
from acclimate.errors import DataError

SEPARATORS = ",;\t|"
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
# Any number with a comma but those such as 1,234, where it may mark thousands.
SURE_DECIMAL_COMMA = r"^[-+]?(0,\d+|\d{4,},\d+|[\d.]+,(\d\d?|\d{4,}))([eE][-+]?\d+)?$"


def from_text(source: str, path: Path, key: str) -> Table:
    try:
        separator, skipped, header = _layout(path, key)
        if not header:
            raise DataError(f"{source} is empty")
        data, rows = _read(source, path, separator, skipped, header)
    except (UnicodeDecodeError, pa.ArrowException, EOFError, OSError, lzma.LZMAError) as error:
        if isinstance(error, UnicodeDecodeError) or "invalid UTF8" in str(error):
            raise DataError(f"{source} is not UTF-8 text; save it as CSV UTF-8") from None
        raise DataError(f"{source} cannot be read as a table: {printable(str(error))}") from None
    table = ArrowTable(source, data, data.schema, rows)
    table.decimal_comma = separator != "," and any(
        pc.any(pc.match_substring_regex(column, SURE_DECIMAL_COMMA)).as_py()
        for column in data.columns
    )
    return table


def _open(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix == ".xz":
        return lzma.open(path)
    return pa.input_stream(path.open("rb"), compression=CODECS.get(suffix))


def _layout(path: Path, key: str) -> tuple[str, int, list[str]]:
    """The separator that gives the best header, the number of lines above it, and its names."""
    with io.TextIOWrapper(_open(path), encoding="utf-8-sig") as file:
        lines = list(islice(file, SEARCHED_ROWS))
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


def _read(source: str, path: Path, separator: str, skipped: int, header: list[str]) -> Any:
    """The rows that are not blank, and their numbers in the file."""
    uneven = []

    def skip_if_blank(row: Any) -> str:
        uneven.append(row)
        return "error" if row.text.replace(separator, "").strip() else "skip"

    names = [str(k) for k in range(len(header))]
    try:
        with _open(path) as file:
            data = pyarrow.csv.read_csv(
                file,
                pyarrow.csv.ReadOptions(
                    column_names=names, skip_rows=skipped, use_threads=False, block_size=4 << 20
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=skip_if_blank,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
    except pa.ArrowInvalid as error:
        if "Could not skip" in str(error):
            raise DataError(f"{source} has no rows of data") from None
        if "columns, got" not in str(error):
            raise
        raise DataError(
            f"{source}, row {uneven[-1].number}: the header has {len(header)} fields, "
            f"but {quoted(uneven[-1].text)} has {uneven[-1].actual_columns}"
        ) from None
    numbers = np.arange(len(data) + len(uneven)) + skipped + 1
    numbers = np.delete(numbers, [row.number - skipped - 1 for row in uneven])
    # A quote left open in the last column swallows the rest of the file, and Arrow allows it.
    swallowed = data.columns[-1][-1].as_py().splitlines()[1:] if len(data) else []
    if any(line.count(separator) == len(header) - 1 for line in swallowed):
        raise DataError(f"{source}, row {numbers[-1]}: a quote is opened and never closed")
    columns = [pc.utf8_trim_whitespace(column) for column in data.columns]
    lengths = reduce(pc.add, map(pc.binary_length, columns)).combine_chunks()
    data = pa.Table.from_arrays(columns, header)
    filled = np.from_dlpack(lengths) > 0
    return data if filled.all() else data.filter(lengths.cast(pa.bool_())), numbers[filled]
