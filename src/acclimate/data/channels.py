"""Which of a log's columns are readings, and which only count rows or name a sensor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.dataset import Dataset, Floats, factorize
from acclimate.errors import DataError
from acclimate.messages import listed, option, quoted

SURVEYED_STREAMS, SURVEYED_ROWS = 20, 500
FEW_STEPS = 20
MOST_SENSORS, MOST_NUMBERED_SENSORS = 64, 4


def unfit_channels(log: Dataset) -> dict[str, str]:
    """The columns of a log's rows that are no channels, and why."""
    streams = sorted(log.rows_by_stream().values(), key=len)[-SURVEYED_STREAMS:]
    rows = np.concatenate([own[:SURVEYED_ROWS] for own in streams])
    within = np.diff(log.codes[rows]) == 0
    ticks = np.diff(rows if log.times is None else log.times[rows])[within]
    columns, unfit = log.raw(rows), {}
    for name, cells in columns.items():
        numeric = cells.dtype.kind == "f"
        levels, codes = factorize(cells.tolist())
        most = MOST_NUMBERED_SENSORS if numeric else MOST_SENSORS
        if len(levels) <= most and _takes_turns(codes, within, ticks, numeric):
            raise DataError(
                f"{log.source}: the rows take turns between {listed(list(map(str, levels)), 4)} in "
                f"column {quoted(name)}, so several sensors would share a channel. Give each its "
                f"own columns (pivot the table) or, if they are one sensor, {option('ignore')} it"
            )
        if not numeric:
            unfit[name] = "a log's channels are numbers"
        elif _keeps_pace(np.diff(cells)[within], ticks):
            unfit[name] = "it rises steadily, like a counter or a second clock"
    if len(unfit) == len(columns):  # a log that has nothing else keeps them, with a caution
        return {name: why for name, why in unfit.items() if columns[name].dtype.kind != "f"}
    return unfit


def _takes_turns(codes: NDArray[Any], within: NDArray[Any], ticks: Floats, numeric: bool) -> bool:
    """Whether levels follow each other in a cycle, or tell apart the rows that share a time."""
    changes, period = (np.diff(codes) != 0)[within], codes.max() + 1
    if len(changes) < FEW_STEPS:
        return False
    cycles = changes.mean() > 0.9 and np.mean(codes[period:] == codes[:-period]) > 0.9
    shares = np.mean(ticks == 0) > 0.05 and changes[ticks == 0].mean() > 0.99
    return bool(cycles and shares if numeric else cycles or (shares and np.sum(ticks == 0) >= 10))


def _keeps_pace(steps: Floats, ticks: Floats) -> bool:
    """Whether a column nearly always rises, by the same amount for each row or unit of time."""
    if len(steps) < FEW_STEPS or np.mean(steps > 0) < 0.95:
        return False
    paces = (each[each > 0] for each in (steps, steps[ticks > 0] / ticks[ticks > 0]))
    quartiles = (np.quantile(pace, [0.25, 0.75]) for pace in paces if len(pace))
    return any(high <= 1.25 * low for low, high in quartiles)
