"""A sensor log's rate, and the gaps that no window may cross."""

from statistics import median_low
from typing import NamedTuple

import numpy as np
from msgspec import structs
from numpy.lib.stride_tricks import sliding_window_view

from acclimate.data.dataset import Dataset, Floats, Indices
from acclimate.data.dates import DAY
from acclimate.data.schema import Schema
from acclimate.errors import DataError
from acclimate.messages import quoted

FEW_STEPS = 20  # too few to tell a stream's rate
SURVEYED_STEPS = 100_000


class Rate(NamedTuple):
    interval: float  # time over rows, apart from gaps
    low: float  # the least and the most that it could be
    high: float
    gap: float
    coarse: bool  # whether many rows share one tick of the clock

    def fits(self, interval: float) -> bool:
        return self.low / 1.25 <= interval <= self.high * 1.25


def unbroken_runs(log: Dataset, order: Indices, lengths: Indices) -> tuple[Schema, Indices]:
    """The schema with the log's rate, and the start and end in `order` of each unbroken run."""
    ends, named = lengths.cumsum(), log.names != ""
    spans = np.column_stack([ends - lengths, ends])[named]
    if log.times is None:
        return log.schema, spans
    steps = np.full(len(log), np.nan)  # from each row of `order` to its stream's next
    rates = {}
    for name, span in zip(log.names[named], spans, strict=True):
        rows = order[slice(*span)]
        times = log.times[rows]
        span[1] -= np.isnan(times).sum()  # rows without a time come last
        own = steps[span[0] : span[1]][:-1]
        own[:] = np.diff(times)[: len(own)]
        _check_restarts(log, name, rows[: len(own) + 1], own)
        told = np.count_nonzero(own) if log.schema.is_format_1 else len(own)
        if told >= FEW_STEPS and (rate := _rate(own, log.schema)):
            rates[name] = rate
    schema = _with_rate(log, steps, rates)
    runs = [np.empty((0, 2), np.intp)]
    for start, end in spans:
        breaks = np.flatnonzero(steps[start:end] > (schema.gap or np.inf))
        runs.append(sliding_window_view(np.r_[start, start + 1 + breaks, end], 2))
    return schema, np.concatenate(runs)


def _with_rate(log: Dataset, steps: Floats, rates: dict[str, Rate]) -> Schema:
    """Learn the rate and what a gap is or, for a fitted model, check that the log agrees."""
    schema, column = log.schema, quoted(log.schema.time or "")
    if len(steps) > SURVEYED_STEPS:
        steps = np.random.default_rng(0).choice(steps, SURVEYED_STEPS)
    if not (whole := _rate(steps, schema)):
        return schema
    interval, gap = schema.interval, schema.gap
    if interval is None:
        usual = median_low([rate.interval for rate in rates.values()] or [whole.interval])
        interval = float(f"{usual:.4g}")
        gap = gap or float(f"{3.5 * DAY if _skips_weekends(log, usual) else whole.gap:.4g}")
    elif not whole.fits(interval) and not any(rate.fits(interval) for rate in rates.values()):
        raise DataError(
            f"{log.source} has a row every {whole.interval:.4g} in column {column}, but "
            f"the model learned from one every {interval:g}; use the same rate and unit"
        )
    elif whole.coarse:
        gap = max(gap or 0, whole.gap)
    for name, rate in rates.items():
        if not rate.fits(interval):
            raise DataError(
                f"{log.source}: in column {column}, the stream {quoted(name)} has a row every "
                f"{rate.interval:.4g}, and the rest one every {interval:g}; resample the streams "
                "to one rate"
            )
    return structs.replace(schema, interval=interval, gap=gap)


def _rate(steps: Floats, schema: Schema) -> Rate | None:
    forward = np.sort(steps[steps > 0])
    if not len(forward):
        return None
    low, tick, high = (forward.item((len(forward) - 1) * quarter // 4) for quarter in (1, 2, 3))
    # One lost row of a steady clock is a gap; a clock that jitters gets more room.
    gap = max(1.5 * tick, high + 3 * (high - low))
    if schema.is_format_1:  # its interval is the clock's tick, however many rows share one
        return Rate(tick, low, high, gap, False)
    forward, rows = forward[forward <= gap], np.count_nonzero(steps <= gap)
    doubt = 3 * forward.std() * len(forward) ** 0.5
    if coarse := bool(rows > 1.25 * len(forward)):  # each run starts and ends within a tick
        doubt += tick * (len(steps) - rows + 1)
    span = forward.sum()
    return Rate(span / rows, (span - doubt) / rows, (span + doubt) / rows, gap, coarse)


def _skips_weekends(log: Dataset, interval: float) -> bool:
    if interval != DAY or log.times is None:
        return False
    return bool(np.is_busday((log.times // DAY).astype("datetime64[D]")).all())


def _check_restarts(log: Dataset, stream: str, rows: Indices, steps: Floats) -> None:
    """`rows` are one stream's in time order. A coarse clock repeats only on neighbouring rows."""
    repeats, allowed = steps == 0, max(1, len(steps) / 100)
    if (
        repeats.sum() > allowed
        and np.sum(np.diff(rows.argsort().argsort())[repeats] != 1) > allowed
    ):
        raise DataError(
            f"{log.source}: in column {quoted(log.schema.time or '')}, the stream {quoted(stream)} "
            "goes over the same times again; if its clock restarts, give each recording its own "
            "times or its own stream"
        )
