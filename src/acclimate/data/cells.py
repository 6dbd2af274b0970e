"""What one cell means. Files, DataFrames and single samples all go by these rules."""

import math
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from acclimate.errors import SampleError
from acclimate.messages import quoted

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"})
NESTED = (list, tuple, dict, np.ndarray)
_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|infinity)")
_C_NAN = re.compile(r"[-+]?nan(\(\w*\))?")  # as printf writes it, and Arrow reads it
# 1.200 is 1.2 in English and 1200 in German.
POINT_OR_THOUSANDS = r"[-+]?[1-9]\d{0,2}\.\d{3}"
_TRUTHS = {"true": "True", "false": "False"}


def as_text(cell: Any) -> str:
    """A cell as the text a person sees: 7, 7.0 and "7" agree, "007" differs, missing is ""."""
    if type(cell) is str and cell.isascii():  # the usual case, first for speed
        return cell.strip().strip("\0")
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else str(int(cell) if float(cell).is_integer() else cell)
    return "" if cell is None else unicodedata.normalize("NFC", str(cell)).strip().strip("\0")


def as_id(cell: Any) -> str:
    """A cell that names a stream or a class."""
    if isinstance(cell, NESTED):
        raise SampleError(f"expected one value, not a {type(cell).__name__}")
    return as_text(cell)


def as_level(cell: Any) -> str:
    """A cell of a categorical feature. Each program spells true and false its own way."""
    text = as_id(cell)
    return _TRUTHS.get(text.lower(), text)


def as_number(cell: Any, decimal: str | None = ".") -> float:
    """A cell of a numeric column; NaN if it is missing. `decimal` is the file's mark, if known."""
    if type(cell) is float:  # the usual case, first for speed
        return cell
    if cell is None:
        return math.nan
    if isinstance(cell, str):
        text = cell.strip().lower().replace("\N{MINUS SIGN}", "-")
        if text in MISSING:
            return math.nan
        if decimal == "," and "." in text:
            raise SampleError(f"{quoted(cell)} has a point, but this file has decimal commas")
        if decimal is None and re.fullmatch(POINT_OR_THOUSANDS, text):
            raise SampleError(
                f"the point in {quoted(cell)} may mark decimals or thousands, and no other number "
                "in this semicolon-separated file tells; drop thousands separators, or separate "
                "the columns with commas"
            )
        text = text.replace(",", ".") if decimal == "," else text
        if _NUMBER.fullmatch(text):
            return float(text)
        if _C_NAN.fullmatch(text):
            return math.nan
        raise SampleError(f"{quoted(cell)} is not a plain number, such as -1234.5")
    if not isinstance(cell, Real | Decimal | np.bool_):
        raise SampleError(f"expected a number, not a {type(cell).__name__}")
    try:
        return float(cell)
    except OverflowError:
        return math.inf


def folded(name: Any) -> str:
    return as_text(name).casefold()


def matching(name: str, names: Sequence[Any]) -> list[Any]:
    """The names that mean `name`: spelled exactly so, or else apart from case and padding."""
    wanted = folded(name)
    exact = [other for other in names if other == name]
    return exact or [other for other in names if folded(other) == wanted]
