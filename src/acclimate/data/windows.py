"""Cutting a sensor log into windows. Labels play no part, so fit and predict cut alike."""

from collections import Counter
from dataclasses import replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from acclimate.data.cells import quoted
from acclimate.data.dataset import Dataset, Indices, Origin, Texts
from acclimate.data.schema import Schema
from acclimate.data.stores import Windows
from acclimate.errors import DataError

FEW_STEPS = 20  # too few to tell a stream's rate


def cut(log: Dataset, length: int, numbers: NDArray[np.intp]) -> Dataset:
    """Full windows that do not overlap, from a data set of rows whose row numbers are given."""
    schema, times = log.schema, log.origin.times
    named = {name: rows for name, rows in log.rows_by_stream().items() if name}
    streams = list(named.values())
    if times is not None:
        streams = [rows[~np.isnan(times[rows])] for rows in streams]
        steps = [np.diff(times[rows]) for rows in streams]
        schema = _with_rate(log, np.concatenate([np.empty(0), *steps]))
        for name, rows, step in zip(named, streams, steps, strict=True):
            _check_clock(log.source, schema, name, rows, step)
        ends = [np.flatnonzero(step > (schema.gap or np.inf)) + 1 for step in steps]
        streams = [run for pair in zip(streams, ends, strict=True) for run in np.split(*pair)]
    full = [run[: len(run) - len(run) % length] for run in streams]
    rows = np.concatenate([np.empty(0, np.intp), *full]).reshape(-1, length)
    if not len(rows):
        raise DataError(
            f"{log.source} has no full window of {length} rows: the longest run of one stream "
            f"without a gap has {max(map(len, streams), default=0)}"
        )
    rows = rows[np.argsort(rows[:, 0])]
    notes = list(log.notes)
    if unplaced := len(log) - sum(map(len, streams)):
        notes.append(f"{unplaced:,} rows lack a usable stream or time and are in no window")
    if leftover := len(log) - unplaced - rows.size:
        notes.append(
            f"{leftover:,} leftover rows do not fill a window of {length} and are not used"
        )

    values = np.stack(list(log.raw(log.positions).values()), axis=1)
    broken = ~np.isfinite(values).all(axis=1)[rows]
    labels = None
    if log.labels is not None:
        if incomplete := int(broken.any(axis=1).sum()):
            if incomplete == len(rows):
                raise DataError(f"{log.source}: every window has a missing value")
            notes.append(f"{incomplete:,} windows have a missing value and are not used")
            rows, broken = rows[~broken.any(axis=1)], broken[~broken.any(axis=1)]
        labels = _label(log.labels, rows, notes)

    faults = {}
    for window in np.flatnonzero(broken.any(axis=1)).tolist():
        row = int(rows[window, broken[window].argmax()])
        channel = schema.columns[np.isfinite(values[row]).argmin()].name
        cause = log.origin.faults.get(row, f"column {quoted(channel)}: the value is missing")
        faults[window] = f"row {numbers[row]}, {cause}"
    first, last, source = rows[:, 0], rows[:, -1], log.source
    shown = log.origin.identity.get("time")
    origin = Origin(
        store=Windows(values, rows),
        place=lambda k: f"{source}, rows {numbers[first[k]]} to {numbers[last[k]]}",
        times=None if times is None else times[first],
        identity={} if shown is None else {"first_time": shown[first], "last_time": shown[last]},
        faults=faults,
    )
    return replace(
        log.take(first),
        schema=schema,
        labels=labels,
        origin=origin,
        positions=np.arange(len(rows)),
        notes=notes,
    )


def _with_rate(log: Dataset, steps: NDArray[np.float64]) -> Schema:
    """Learn what a gap is or, for a fitted model, check that the log runs at the same rate."""
    schema = log.schema
    if not (steps > 0).any():
        return schema
    low, usual, high = _quartiles(steps)
    if schema.interval is None:
        # One lost row of a steady clock is a gap; a clock that jitters gets more room.
        gap = max(1.5 * usual, high + 3 * (high - low))
        return msgspec.structs.replace(
            schema, interval=float(f"{usual:.4g}"), gap=float(f"{gap:.4g}")
        )
    if not _keeps(schema.interval, steps):
        raise DataError(
            f"{log.source} has a row every {usual:.4g} in column {quoted(schema.time or '')}, but "
            f"the model learned from one every {schema.interval:g}; use the same rate and unit"
        )
    return schema


def _check_clock(
    source: str, schema: Schema, stream: str, rows: Indices, steps: NDArray[np.float64]
) -> None:
    """`rows` are one stream's in time order. A coarse clock repeats only on neighbouring rows."""
    where = f"{source}: in column {quoted(schema.time or '')}, the stream {quoted(stream)}"
    if np.sum((steps == 0) & (np.diff(rows.argsort().argsort()) != 1)) > max(1, len(steps) / 100):
        raise DataError(
            f"{where} goes over the same times again; if its clock restarts, give each recording "
            "its own times or its own stream"
        )
    if schema.interval and np.sum(steps > 0) >= FEW_STEPS and not _keeps(schema.interval, steps):
        raise DataError(
            f"{where} has a row every {_quartiles(steps)[1]:.4g}, and the rest one every "
            f"{schema.interval:g}; resample the streams to one rate"
        )


def _keeps(interval: float, steps: NDArray[np.float64]) -> bool:
    low, _, high = _quartiles(steps)
    return low / 1.25 <= interval <= high * 1.25


def _quartiles(steps: NDArray[np.float64]) -> list[float]:
    return np.quantile(steps[steps > 0], [0.25, 0.5, 0.75], method="lower").tolist()


def _label(labels: Texts, rows: Indices, notes: list[str]) -> Texts:
    """The label of most of a window's rows; in a tie, the later one."""
    cells = labels[rows]
    chosen = cells[:, -1].copy()
    mixed = np.flatnonzero((cells != cells[:, -1:]).any(axis=1))
    for window in mixed:
        chosen[window] = Counter(cells[window, ::-1]).most_common(1)[0][0]
    if len(mixed):
        notes.append(f"{len(mixed):,} windows span a change of label and take their commonest one")
    return chosen
