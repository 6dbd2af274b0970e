"""Writing the blocks of a table of answers as CSV, TSV or Parquet."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from acclimate.errors import SettingError

# A spreadsheet runs a cell that starts with = + - or @. An apostrophe in front makes it text, and
# text that starts with an apostrophe gets one too, so that dropping the first always undoes this.
FORMULA = r"^(\s*[-=+@]|['\t\r])"
NUMBER = r"^[-+]?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?$"  # harmless, and "-1" is a common label


def numbers(values: NDArray[Any], missing: NDArray[np.bool_] | None = None) -> pa.Array:
    """`pa.array` would import pandas if it is installed, which is a quarter of a short run."""
    valid = None if missing is None else pa.py_buffer(np.packbits(~missing, bitorder="little"))
    buffers = [valid, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def writer_for(out: Path) -> Callable[[Iterator[pa.Table], Path], None]:
    if out.is_dir():
        raise SettingError(f"--out {out} is a folder; name a file")
    match out.suffix.lower():
        case ".csv":
            return partial(_write_text, separator=",")
        case ".tsv":
            return partial(_write_text, separator="\t")
        case ".parquet":
            return _write_parquet
    raise SettingError(f"--out must end in .csv, .tsv or .parquet, and {out} does not")


def _write_parquet(blocks: Iterator[pa.Table], path: Path) -> None:
    from pyarrow.parquet import ParquetWriter

    first = next(blocks)
    with ParquetWriter(path, first.schema) as writer:
        for block in chain([first], blocks):
            writer.write_table(block)


def _write_text(blocks: Iterator[pa.Table], path: Path, separator: str) -> None:
    with path.open("wb") as file:
        for block in blocks:
            header = block.column_names
            if not file.tell():
                file.write(f"{separator.join(_name(n, separator) for n in header)}\n".encode())
            columns = [_for_text_file(column.chunk(0)) for column in block.columns]
            # Arrow quotes all text or none, so ask for quotes only where some text needs them.
            words = [column for column in columns if column.type == pa.string()]
            quote = any(_holds(text, f'["\r\n{separator}]').true_count for text in words)
            options = pyarrow.csv.WriteOptions(
                include_header=False,
                delimiter=separator,
                quoting_style="needed" if quote else "none",
            )
            pyarrow.csv.write_csv(pa.table(columns, header), file, options)


def _name(column: str, separator: str) -> str:
    """One that holds a label starts with a prefix of ours, so it is never a formula."""
    plain = set(column).isdisjoint(f'"\r\n{separator}')
    return column if plain else '"' + column.replace('"', '""') + '"'


def _for_text_file(column: pa.Array) -> pa.Array:
    if column.type == pa.float32():
        return _six_digits(column)
    return _as_text(column) if column.type == pa.string() else column


def _holds(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, pattern)


def _as_text(text: pa.Array) -> pa.Array:
    formula = _holds(text, FORMULA)
    if not formula.true_count:
        return text
    marked = pc.utf8_replace_slice(text, 0, 0, "'")
    return pc.if_else(pc.and_not(formula, _holds(text, NUMBER)), marked, text)


def _six_digits(column: pa.Array) -> pa.Array:
    """Round to six digits; Arrow prints the shortest text for a float32. A null holds NaN."""
    values = np.frombuffer(column.buffers()[1], np.float32, len(column), 4 * column.offset).astype(
        float
    )
    scale = 10 ** (5 - np.floor(np.log10(np.where(values == 0, 1, np.abs(values)))))
    return numbers((np.round(values * scale) / scale).astype(np.float32), np.isnan(values))
