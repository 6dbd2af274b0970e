"""Numbers far outside what training saw: another unit, or a code for "missing".

A model knows only each column's centre and spread. Real columns have heavy tails and rare modes,
so distance alone proves nothing: it takes most of the values, or one that is spelled like a code.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.dataset import Dataset, Floats
from acclimate.messages import counted, quoted
from acclimate.modalities.scaling import LARGEST, Scaler

FAR = 50  # spreads from the centre, or times smaller than it
CLEAR_OF_ZERO = 4  # spreads; beyond the quantiles that any spread is taken from
FEWEST_OF_A_STREAM, MOST_OF_A_STREAM = 10, 0.9
NAMED = 3
_CODE = re.compile(r"-?(9{3,}(\.9+)?|3276[78]|65535|214748364[78]|4294967295)")


def out_of_range(
    scaler: Scaler, columns: Iterable[NDArray[Any]], survey: Dataset, name: Callable[[int], str]
) -> list[str]:
    """A line for each odd column. A column has a value, or a row of them, for each sample."""
    found = []
    for k, (cells, centre, spread) in enumerate(
        zip(columns, scaler.centre, scaler.spread, strict=True)
    ):
        values = cells.astype(np.float64).reshape(len(survey), -1)
        # A column that was constant has no say in an answer.
        if spread and (oddity := _oddity(values, centre, spread, survey)):
            found.append(f"{name(k)} {oddity}")
    if len(found) > NAMED + 1:
        found[NAMED:] = [f"{counted(len(found) - NAMED, 'other')} have such values too"]
    return found


def _oddity(values: Floats, centre: float, spread: float, survey: Dataset) -> str | None:
    size = np.abs(values)
    far = (values < centre - FAR * spread) | (values > centre + FAR * spread)
    if abs(centre) > CLEAR_OF_ZERO * spread:  # a larger unit moves values only as far as zero
        far |= (size > 0) & (size < abs(centre) / FAR)
    if not far.any():
        return None
    usable = size <= LARGEST  # the rest are missing, or get an error of their own
    far &= usable
    usual = f"training's are around {centre:.5g} with a spread of {spread:.2g}"
    distinct = np.unique(values[far & (size >= 999)])
    for value in (*distinct[:1], *distinct[-1:]):  # a code lies beyond all measurements
        if _CODE.fullmatch(code := f"{value:.{7 if value % 1 else 10}g}"):
            return f"holds {code}, which looks like a code for a missing value; {usual}"

    where = ""
    if far.sum() <= usable.sum() / 2:
        hits, held = (np.bincount(survey.codes, each.sum(1)) for each in (far, usable))
        enough = held >= FEWEST_OF_A_STREAM * values.shape[1]
        odd = np.flatnonzero(enough & (hits > MOST_OF_A_STREAM * held))
        if not len(odd):
            return None
        where = f" in stream {quoted(survey.names[odd[0]])}"
        where += f" and {len(odd) - 1:,} more" if len(odd) > 1 else ""
    typical = np.quantile(values[far], 0.5, method="lower")
    return f"is far out of range{where}, with values such as {typical:.5g}; {usual}. Another unit?"
