"""Whether a text table marks decimals with a point or a comma. The whole file decides."""

from collections.abc import Callable, Iterator
from typing import Any

import pyarrow.compute as pc

from acclimate.data.cells import POINT_OR_THOUSANDS
from acclimate.data.sources.arrow import characters
from acclimate.data.sources.packed import PackedFile

# Any number with a comma but those such as 1,234, where it may mark thousands.
SURE_DECIMAL_COMMA = r"^[-+]?(0,\d+|\d{4,},\d+|[\d.]+,(\d\d?|\d{4,}))([eE][-+]?\d+)?$"
POINT = r"^[-+]?\d*\.\d+([eE][-+]?\d+)?$"


def decimal_mark(
    file: PackedFile, separator: str, columns: Callable[[], Iterator[Any]]
) -> str | None:
    """`None` if it is in doubt. `columns` goes through the file's columns, block by block."""
    if separator == ",":
        return "."
    # A comma outranks a point, which may be an id's. Searching the bytes mostly saves the parsing.
    if ord(",") in file and any(_matches(column, ",", SURE_DECIMAL_COMMA) for column in columns()):
        return ","
    if separator != ";":  # the sign of a country that may write a point between thousands
        return "."
    doubt = False
    for column in columns():
        if points := _matches(column, ".", POINT):
            if points > _matches(column, ".", f"^{POINT_OR_THOUSANDS}$"):
                return "."
            doubt = True
    return None if doubt else "."


def _matches(column: Any, mark: str, pattern: str) -> int:
    """How many cells match a pattern, which holds `mark`. Looking for that first is far quicker."""
    marked = (chunk for chunk in column.chunks if ord(mark) in characters(chunk))
    return sum(pc.match_substring_regex(chunk, pattern).true_count for chunk in marked)
