"""Cutting a sensor log into windows. Labels play no part, so fit and predict cut alike."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from acclimate.data.cells import counted, quoted
from acclimate.data.dataset import Dataset, Indices, Origin, Store, Texts, by_stream
from acclimate.data.schema import Schema
from acclimate.data.spools import SpooledArray
from acclimate.data.stores import Windows
from acclimate.errors import DataError

FEW_STEPS = 20  # too few to tell a stream's rate


def cut(log: Dataset, length: int, values: SpooledArray, numbers: SpooledArray) -> Dataset:
    """Full windows that do not overlap, from a data set of rows with these values and numbers.

    A window is only its start in one order of the rows, so that a long log takes little memory.
    """
    order, lengths = by_stream(log.codes, log.times)
    schema, runs = _runs(log, order, lengths)
    sizes = runs[:, 1] - runs[:, 0]
    if sizes.max(initial=0) < length:
        raise DataError(
            f"{log.source} has no full window of {length} rows: the longest run of one stream "
            f"without a gap has {sizes.max(initial=0)}"
        )
    starts = np.concatenate(
        [np.arange(a, b - length + 1, length) for a, b in runs[sizes >= length]]
    )
    starts = starts[np.argsort(order[starts])]
    notes = list(log.notes)
    if unplaced := len(log) - sizes.sum():
        notes.append(f"not used: {counted(unplaced, 'row')} without a usable stream or time")
    if leftover := sizes.sum() - len(starts) * length:
        notes.append(
            f"not used: {counted(leftover, 'leftover row')}, too few to fill a window of {length}"
        )

    incomplete = np.concatenate([~np.isfinite(rows).all(axis=1) for rows in values.blocks()])
    broken = sliding_window_view(incomplete[order], length)[starts]  # windows x time
    if log.labels is not None and (lost := broken.any(axis=1)).any():
        if lost.all():
            raise DataError(f"{log.source}: every window has a missing value")
        notes.append(f"not used: {counted(lost.sum(), 'window')} with a missing value")
        starts, broken = starts[~lost], broken[~lost]
    store = Windows(values, order, starts, length)
    labels = None
    if log.labels is not None:
        labels = _label(log.labels, store.rows(np.arange(len(starts))), notes)

    faults = {}
    for window in np.flatnonzero(broken.any(axis=1)).tolist():
        row = int(order[starts[window] + broken[window].argmax()])
        channel = schema.columns[np.isfinite(values[row : row + 1]).argmin()].name
        cause = log.origin.faults.get(row, f"column {quoted(channel)}: the value is missing")
        faults[window] = f"row {numbers.item(row)}, {cause}"
    first, last, source = order[starts], order[starts + length - 1], log.source
    identity = {}
    if shown := log.origin.identity.get("time"):
        identity = {"first_time": _Chosen(shown, first), "last_time": _Chosen(shown, last)}
    return Dataset.of(
        schema=schema,
        source=source,
        names=log.names,
        codes=log.codes[first],
        labels=labels,
        times=None if log.times is None else log.times[first],
        origin=Origin(
            store=store,
            place=lambda k: f"{source}, rows {numbers.item(first[k])} to {numbers.item(last[k])}",
            identity=identity,
            faults=faults,
        ),
        notes=notes,
        left_out=log.left_out,
    )


@dataclass(frozen=True)
class _Chosen:
    cells: Store
    rows: Indices

    def __getitem__(self, positions: Indices) -> Any:
        return self.cells[self.rows[positions]]


def _runs(log: Dataset, order: Indices, lengths: Indices) -> tuple[Schema, Indices]:
    """The schema with the log's rate, and the start and end in `order` of each unbroken run."""
    ends, times = lengths.cumsum(), log.times
    spans = np.column_stack([ends - lengths, ends])[log.names != ""]
    if times is None:
        return log.schema, spans
    steps = np.zeros(len(log))  # from each row of `order` to its stream's next
    for span in spans:
        own = times[order[slice(*span)]]
        span[1] -= np.isnan(own).sum()  # rows without a time come last
        own = own[: span[1] - span[0]]
        np.subtract(own[1:], own[:-1], out=steps[span[0] : span[0] + len(own[1:])])
    schema = _with_rate(log, steps)
    runs = [np.empty((0, 2), np.intp)]
    for name, (start, end) in zip(log.names[log.names != ""], spans, strict=True):
        own = steps[start:end][:-1]
        _check_clock(log.source, schema, name, order[start:end], own)
        edges = np.r_[start, start + 1 + np.flatnonzero(own > (schema.gap or np.inf)), end]
        runs.append(sliding_window_view(edges, 2))
    return schema, np.concatenate(runs)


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
    repeats, allowed = steps == 0, max(1, len(steps) / 100)
    if (
        repeats.sum() > allowed
        and np.sum(np.diff(rows.argsort().argsort())[repeats] != 1) > allowed
    ):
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
    forward = steps[steps > 0]
    return np.quantile(forward, [0.25, 0.5, 0.75], method="lower", overwrite_input=True).tolist()


def _label(labels: Texts, rows: Indices, notes: list[str]) -> Texts:
    """The label of most of a window's rows; in a tie, the later one."""
    cells = labels[rows]
    chosen = cells[:, -1].copy()
    mixed = np.flatnonzero((cells != cells[:, -1:]).any(axis=1))
    for window in mixed:
        chosen[window] = Counter(cells[window, ::-1]).most_common(1)[0][0]
    if len(mixed):
        notes.append(
            f"the label changes within {counted(len(mixed), 'window')}; the commonest counts"
        )
    return chosen
