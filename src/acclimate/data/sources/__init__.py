"""Opening each kind of source as a `Source`. A format's library is imported when it is needed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from acclimate.data.pixels import SUFFIXES
from acclimate.data.sources import arrays
from acclimate.data.table import Source
from acclimate.errors import DataError
from acclimate.messages import printable

TEXT = (".csv", ".tsv", ".tab", ".txt")
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
SHEETS = (".xlsx", ".xlsm", ".xls", ".ods")


@contextmanager
def open_table(
    source: Any, key: str, decimal: str | None = None, encoding: str | None = None
) -> Iterator[Source]:
    """`key` names a column that must be there. It tells a header row from a title above it."""
    if isinstance(source, str | PathLike):
        with _open_file(Path(source), key, decimal, encoding) as table:
            table.folder = Path(source).absolute().parent
            yield table
    elif isinstance(source, Mapping):
        yield arrays.from_mapping("the arrays", source)
    elif hasattr(source, "iloc") and hasattr(source, "columns"):
        yield arrays.from_pandas(source)
    elif hasattr(source, "__arrow_c_stream__"):
        from acclimate.data.sources import arrow

        yield arrow.from_arrow(source)
    else:
        raise DataError(
            f"cannot read a {type(source).__name__}; give a path, a DataFrame, "
            'or arrays as {"x": x, "label": labels, "stream": streams}'
        )


@contextmanager
def _open_file(path: Path, key: str, decimal: str | None, encoding: str | None) -> Iterator[Source]:
    name, suffix = printable(str(path)), path.suffix.lower()
    if not path.is_file():
        raise DataError(f"{name}: no such file or folder")
    if not path.stat().st_size:
        raise DataError(f"{name} is empty")
    if suffix == ".npz":
        yield arrays.from_npz(name, path)
    elif suffix in (".parquet", ".pq"):
        from acclimate.data.sources import arrow

        with arrow.open_parquet(name, path) as table:
            yield table
    elif suffix in SHEETS:
        from acclimate.data.sources import sheets

        yield sheets.from_workbook(name, path, key)
    elif suffix in TEXT or (suffix in COMPRESSED and Path(path.stem).suffix.lower() in TEXT):
        from acclimate.data.sources import delimited

        yield delimited.TextFile(name, path, key, decimal, encoding)
    elif suffix in SUFFIXES:
        raise DataError(
            f"{name} is a single image; give a folder that holds it as STREAM/IMAGE to predict, "
            "or as STREAM/LABEL/IMAGE"
        )
    else:
        raise DataError(
            f"{name}: unknown file type; expected .csv or .tsv (also {', '.join(COMPRESSED)}), "
            ".parquet, .xlsx, .npz or a folder of images"
        )
