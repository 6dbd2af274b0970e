"""Whether the numbers of a text table mark decimals with a point or a comma."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow.compute as pc

from acclimate.data.sources.arrow import characters
from acclimate.data.table import Block

SURVEYED_ROWS = 1000  # of a block, before all of it
# Any number with the mark but those such as 1,234 and 1.234, where it may part thousands.
SURE = r"^[-+]?((0?|\d{4,})M\d+|[\dT]+M(\d\d?|\d{4,})|\d+M\d+[eE][-+]?\d+)$"
PATTERNS = {
    mark: SURE.replace("M", f"[{mark}]").replace("T", other) for mark, other in (".,", ",.")
}


def marks_in(block: Block, names: Sequence[str]) -> str:
    """The marks that occur in these columns at all. Searching their bytes takes no time."""
    held = [characters(block.columns[name]) for name in names]
    return "".join(mark for mark in ".," if any(ord(mark) in each for each in held))


def sure_mark(blocks: Iterable[Block], names: Sequence[str]) -> str | None:
    """The mark of most of the first numbers that leave no doubt."""
    for block in blocks:
        for rows in (SURVEYED_ROWS, len(block)) if marks_in(block, names) else ():
            columns = [block.columns[name][:rows] for name in names]
            points, commas = (_count(columns, PATTERNS[mark]) for mark in ".,")
            if points or commas:
                return "," if commas >= points else "."
    return None


def _count(columns: list[Any], pattern: str) -> int:
    return sum(pc.match_substring_regex(column, pattern).true_count for column in columns)
