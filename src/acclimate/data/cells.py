"""What one cell means. Files, DataFrames and single samples all go by these rules."""

import math
import re
import unicodedata
from collections.abc import Collection, Sequence
from decimal import Decimal
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.errors import SampleError
from acclimate.messages import quoted

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"})
NESTED = (list, tuple, dict, np.ndarray)
_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|infinity)")
_C_NAN = re.compile(r"[-+]?nan(\(\w*\))?")  # as printf writes it, and Arrow reads it
_POINT_OR_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")  # 1.200 is 1200 in German
IN_DOUBT = "?"  # in the place of a decimal mark
_PANDAS_MISSING = ("NAType", "NaTType")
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
    if cell is None or type(cell).__name__ in _PANDAS_MISSING:
        return ""
    return unicodedata.normalize("NFC", str(cell)).strip().strip("\0")


def as_id(cell: Any) -> str:
    """A cell that names a stream or a class."""
    if isinstance(cell, NESTED):
        raise SampleError(f"expected one value, not a {type(cell).__name__}")
    return as_text(cell)


def as_level(cell: Any) -> str:
    """A cell of a categorical feature. Each program spells true and false its own way."""
    text = as_id(cell)
    return _TRUTHS.get(text.lower(), text)


def as_number(cell: Any, decimal: str = ".", missing: Collection[str] = ()) -> float:
    """A cell of a numeric column; NaN if it is empty, in `MISSING` or in `missing`."""
    if type(cell) is float:  # the usual case, first for speed
        return cell
    if isinstance(cell, str):
        return _parsed(cell, decimal, missing)
    if cell is None or type(cell).__name__ in _PANDAS_MISSING:
        return math.nan
    if not isinstance(cell, int | Real | Decimal | np.bool_) or isinstance(cell, np.timedelta64):
        raise SampleError(f"expected a number, not a {type(cell).__name__}")
    try:
        return float(cell)
    except OverflowError:
        return math.inf


def without_codes(numbers: NDArray[np.float64], missing: tuple[str, ...]) -> NDArray[np.float64]:
    """NaN for the numbers that `missing` names, such as -99."""
    codes = _codes(missing)
    return np.where(np.isin(numbers, codes), np.nan, numbers) if codes else numbers


@cache
def _codes(missing: tuple[str, ...]) -> list[float]:
    texts = (text.lower().replace(",", ".") for text in missing)
    return [float(text) for text in texts if _NUMBER.fullmatch(text)]


def _parsed(cell: str, decimal: str, missing: Collection[str]) -> float:
    text = cell.strip().lower().replace("\N{MINUS SIGN}", "-")
    if decimal != "." and _POINT_OR_THOUSANDS.fullmatch(text):
        why = "this file has decimal commas" if decimal == "," else "no other number tells"
        raise SampleError(f"the point in {quoted(cell)} may mark decimals or thousands, and {why}")
    if _NUMBER.fullmatch(number := text.replace(",", ".") if decimal == "," else text):
        return float(number)
    if text in MISSING or text in map(str.lower, missing) or _C_NAN.fullmatch(text):
        return math.nan
    if text in _TRUTHS:
        return float(text == "true")
    raise SampleError(f"{quoted(cell)} is not a plain number, such as -1234.5")


def folded(name: Any) -> str:
    return as_text(name).casefold()


def matching(name: str, names: Sequence[Any]) -> list[Any]:
    """The names that mean `name`: spelled exactly so, or else apart from case and padding."""
    wanted = folded(name)
    exact = [other for other in names if other == name]
    return exact or [other for other in names if folded(other) == wanted]
