"""Finding the row of column names, which people put below titles and above units."""

import re
from collections.abc import Sequence
from typing import Any

from acclimate.data.cells import MISSING, as_text, matching

SEARCHED_ROWS = 100
MOST_UNIT_ROWS = 3
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")


def find_header(rows: Sequence[Sequence[Any]], key: str) -> tuple[tuple[bool, int], int]:
    """How sure the best header is, and its index: the first of the fullest rows that name `key`.

    If no row does, the fullest row serves to tell the user which columns there are.
    """
    scores = [
        (bool(matching(key, row)), sum(bool(as_text(cell)) for cell in row))
        for row in rows[:SEARCHED_ROWS]
    ]
    best = max(scores, default=(False, 0))
    return best, scores.index(best) if scores else 0


def unit_rows(rows: Sequence[Sequence[Any]], key: str) -> int:
    """How many rows under the header, `rows[0]`, describe the columns.

    They have no number, where the rows below do, and name none of those rows' streams.
    """
    header, *below = ([as_text(cell) for cell in row] for row in rows[:SEARCHED_ROWS])
    numbers = [[k for k, cell in enumerate(row) if _NUMBER.fullmatch(cell)] for row in below]
    count = next((k for k, found in enumerate(numbers) if found), 0)
    if not 0 < count <= MOST_UNIT_ROWS or not (found := matching(key, header)):
        return 0
    at = header.index(found[0])
    streams = {row[at] for row in below[count:] if len(row) > at} - {""}
    for k, row in enumerate(below[:count]):
        cells = dict(enumerate(row))
        worded = any(cells.get(column, "").lower() not in MISSING for column in numbers[count])
        if cells.get(at) in streams or not (worded or cells.get(at, "") in ("", "-")):
            count = k
            break
    return count if any(map(any, below[:count])) else 0


def units_note(first: int, count: int) -> str:
    rows = f"row {first}" if count == 1 else f"rows {first} to {first + count - 1}"
    return f"skipped {rows}, taken for the columns' units"
