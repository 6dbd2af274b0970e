"""Deciding what a table's columns are. This happens once, for the data a model is fitted on."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from acclimate.data.cells import MISSING, NESTED, as_text
from acclimate.data.pixels import SUFFIXES
from acclimate.data.schema import Column
from acclimate.data.table import Source, Table
from acclimate.data.times import holds_dates
from acclimate.errors import DataError, SampleError
from acclimate.messages import listed, option

FEW_LEVELS = 12
ID_LIKE = "nearly every row has its own value, like an id or free text"
IGNORED = "it is ignored, as asked"
DATES = "it holds dates or times; name it with --time to order the samples by it"
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|idx|index)|row)|.*[a-z]I[dD]")
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_PADDED_CODE = re.compile(r"0\d+")
# A number in any dress: 1,234.5  (2.5)  2.5-  12%  $5
_NUMBER_LIKE = re.compile(r"[-+(\N{MINUS SIGN}$€£ ]*\d[\d.,'\s]*[-)%$€£]?")
_WITH_UNIT = re.compile(r"[-+]?\d+([.,]\d+ ?| )[^\d\s]{1,5}")  # 50.3kg  7 m/s
_LIST_TEXT = re.compile(r"\[[-+\d.eE\s]+(,[-+\d.eE\s]+)+\]")


def whole_sample_column(
    table: Source, names: Sequence[str]
) -> tuple[Literal["image", "vector"], str] | None:
    """The column that holds a whole image or vector in each cell, if there is one."""
    kinds = {name: _cell_kind(table, name) for name in names}
    found = [(kind, name) for name, kind in kinds.items() if kind]
    # Embedded samples often keep their file names beside them.
    embedded = [
        (kind, name) for kind, name in found if not isinstance(first_cell(table, name), str)
    ]
    found = embedded or found
    if len(found) > 1:
        names = [name for _, name in found]
        raise DataError(
            f"{table.source} has several columns of images or vectors ({listed(names)}); "
            f"keep one, and leave out the rest with {option('ignore')}"
        )
    return found[0] if found else None


def feature_columns(table: Table, names: Sequence[str]) -> tuple[list[Column], dict[str, str]]:
    """The columns to learn from, and why each other one is left out."""
    columns, left_out = [], {}
    for name in names:
        if _UNNAMED.fullmatch(name):
            if any(map(as_text, table.cells(name))):
                left_out[name] = "it has no name, like a saved index"
            continue
        verdict = _feature(table, table.find(name, ""))
        if isinstance(verdict, Column):
            columns.append(verdict)
        else:
            left_out[name] = verdict
    return columns, left_out


def first_cell(table: Source, name: str) -> Any:
    cells = islice(table.cells(name), 200)
    return next((c for c in cells if c is not None and not (isinstance(c, str) and not c)), None)


def _cell_kind(table: Source, name: str) -> Literal["image", "vector"] | None:
    cell = first_cell(table, name)
    if isinstance(cell, str | Path):
        text = as_text(cell)
        if text.lower().endswith(SUFFIXES):
            return "image"
        return "vector" if _LIST_TEXT.fullmatch(text) else None
    if isinstance(cell, np.bytes_):
        return None
    if isinstance(cell, Image.Image | bytes) or (isinstance(cell, dict) and "bytes" in cell):
        return "image"
    if isinstance(cell, list | tuple | np.ndarray) and len(cell):
        if np.ndim(cell[0]):
            return "image"
        return "vector" if isinstance(cell[0], int | float | np.number) else None
    return None


def _feature(table: Table, name: str) -> Column | str:
    plain = None if table.is_categorical(name) else table.plain(name)
    if plain is not None and plain.dtype.kind == "f" and np.any(np.modf(plain)[0] > 0):
        return Column(name, "number")  # fractions are measurements, never codes or ids
    if plain is not None and plain.dtype.kind == "M":
        return DATES
    distinct, codes = table.distinct(name)
    if any(isinstance(cell, NESTED) for cell in distinct):
        return "its cells are not single values"
    cells = [cell for cell in distinct if as_text(cell).lower() not in MISSING]
    counts = dict(zip(distinct, np.bincount(codes, minlength=len(distinct)), strict=True))
    if not cells:
        return "it is empty"
    if isinstance(cells[0], date | time | timedelta) or holds_dates(cells):
        return DATES
    many = len(cells) > max(2 * FEW_LEVELS, len(codes) / 2)
    if table.is_categorical(name) or not _holds_numbers(table, cells, counts):
        return ID_LIKE if many else Column(name, "category")
    if many and len(cells) == len(codes) and _ID_NAME.fullmatch(name):
        return ID_LIKE
    return Column(name, "number")


def _holds_numbers(table: Table, cells: Sequence[Any], counts: Mapping[Any, int]) -> bool:
    """True also for numbers with some bad cells, so that those are reported and not hidden."""
    numbers, words = [], []
    for cell in cells:
        if isinstance(cell, bool | np.bool_):
            return False
        try:
            numbers.append(table.number(cell))
        except SampleError:
            measured = len(cells) > 2 * FEW_LEVELS and _WITH_UNIT.fullmatch(as_text(cell))
            if not (measured or _NUMBER_LIKE.fullmatch(as_text(cell))):
                words.append(cell)
    whole = all(math.isfinite(number) and number.is_integer() for number in numbers)
    if whole and any(isinstance(cell, str) and _PADDED_CODE.fullmatch(cell) for cell in cells):
        return False
    usual = sum(counts[word] for word in words) > max(1, len(table) / 100)  # else a stray cell
    if usual and whole and len(cells) <= min(FEW_LEVELS, len(table) / 4):
        return False  # a short scale, such as 0, 1, 2, 3+
    return len(words) <= len(cells) / 2
