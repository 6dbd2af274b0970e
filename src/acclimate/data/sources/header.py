"""Finding the row of column names, which people put below titles and export details."""

from collections.abc import Sequence
from typing import Any

from acclimate.data.cells import as_text, matching

SEARCHED_ROWS = 100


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
