"""Opening each kind of source as a `Table`. A format's library is imported when it is needed."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acclimate.data.modality import modalities
from acclimate.data.sources import arrays
from acclimate.data.table import Table
from acclimate.errors import DataError, SettingError
from acclimate.messages import natural_sorted, option, printable

TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat")
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
SHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")


def open_table(source: Any, key: str, encoding: str | None = None, hold: bool = False) -> Table:
    """`key` names a column that must be there, which tells a header row from a title above it.

    With `hold`, a text file is parsed once and kept in memory.
    """
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if encoding is not None and not (path and _is_text(path)):
        raise SettingError(f"{option('encoding')} needs a text file, such as a .csv")
    table = _open_file(path, key, encoding, hold) if path else _open_object(source)
    table.folder = path.absolute().parent if path else Path()
    return table


def holds_files(source: Any) -> bool:
    """Whether it is a folder of samples, and not of a table's parts."""
    is_folder = isinstance(source, str | os.PathLike) and Path(source).is_dir()
    return is_folder and not parquet_files(Path(source))


def parquet_files(folder: Path) -> list[Path]:
    """The parts of a table: Parquet files, at the top or in folders named COLUMN=VALUE."""
    names = [name for name in natural_sorted(os.listdir(folder)) if name[0] not in "._"]  # noqa: PTH208
    folders = [name for name in names if (folder / name).is_dir()]
    if not all("=" in name for name in folders):
        return []
    below = [file for name in folders for file in parquet_files(folder / name)]
    return [folder / n for n in names if n.lower().endswith(PARQUET) and n not in folders] + below


def _is_text(path: Path) -> bool:
    packed = path.suffix.lower() in COMPRESSED
    return (Path(path.stem) if packed else path).suffix.lower() in TEXT


def _open_object(source: Any) -> Table:
    if isinstance(source, Mapping):
        return arrays.from_mapping("the arrays", source)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return arrays.from_pandas(source)
    if hasattr(source, "__arrow_c_stream__"):
        from acclimate.data.sources.arrow import ArrowTable

        return ArrowTable(source)
    raise DataError(
        f"cannot read a {type(source).__name__}; give a path, a DataFrame, "
        'or arrays as {"x": x, "label": labels, "stream": streams}'
    )


def _open_file(path: Path, key: str, encoding: str | None, hold: bool) -> Table:
    name, suffix = printable(str(path)), path.suffix.lower()
    if not (path.is_file() or path.is_dir()):
        raise DataError(f"{name}: no such file or folder")
    if path.is_file() and not path.stat().st_size:
        raise DataError(f"{name} is empty")
    if path.is_dir() or suffix in PARQUET:
        from acclimate.data.sources.arrow import ParquetTable

        return ParquetTable(name, path, parquet_files(path) if path.is_dir() else [path])
    if suffix == ".npz":
        return arrays.from_npz(name, path)
    if suffix in SHEETS:
        from acclimate.data.sources.sheets import from_workbook

        return from_workbook(name, path, key)
    if _is_text(path):
        from acclimate.data.sources.delimited import TextTable

        return TextTable(name, path, key, encoding, hold)
    for kind, modality in modalities().items():
        if suffix in modality.suffixes:
            raise DataError(
                f"{name} is a single {kind}; give a folder that holds it as STREAM/{kind.upper()} "
                f"to predict, or as STREAM/LABEL/{kind.upper()}"
            )
    raise DataError(
        f"{name}: unknown file type; expected .csv or .tsv (also {', '.join(COMPRESSED)}), "
        ".parquet, .xlsx, .npz or a folder of images or sounds"
    )
