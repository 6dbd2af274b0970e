"""A sensor log's rate, and the gaps that no window may cross."""

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from acclimate.data.dataset import Dataset, Indices
from acclimate.data.schema import Schema
from acclimate.errors import DataError
from acclimate.messages import quoted

FEW_STEPS = 20  # too few to tell a stream's rate


def unbroken_runs(log: Dataset, order: Indices, lengths: Indices) -> tuple[Schema, Indices]:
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
        gap = schema.gap or max(1.5 * usual, high + 3 * (high - low))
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
