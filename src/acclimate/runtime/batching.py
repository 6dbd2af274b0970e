"""Batching a recurrence: a stream's samples go one after another, and streams side by side."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from itertools import accumulate
from math import ceil, prod
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.model.model import EMBED, EMBED_BATCH, Floats, Model, cores

Indices = NDArray[np.intp]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

WIDTH = 256  # streams a step; wider ones fall out of the processor's cache and gain nothing
MAX_ROWS, MAX_STREAMS, MAX_BYTES = 8192, 1024, 2 << 20  # of a batch
THREAD_STREAMS, THREAD_ROWS = 8, 128  # with fewer, threads mostly wait for each other's Python
MAX_THREADS = 8  # by default, for the same reason


class Schedule:
    """An order for samples whose streams `codes` numbers. Within a stream it is that of `times`."""

    def __init__(self, codes: NDArray[Any], times: NDArray[Any] | None = None) -> None:
        self._lengths = lengths = np.bincount(codes)
        self._starts = lengths.cumsum() - lengths
        self._order = np.lexsort((codes,) if times is None else (times, codes))
        self.streams = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]

    def batches(self, streams: Indices, size: int, most: int) -> Iterator[tuple[Indices, Indices]]:
        """Up to `size` rows of up to `most` of the `streams`, and the width of each step in them.

        A step holds the next sample of each stream in a group. Streams are sorted by length, so
        its streams are the first of those in the step before, and steps are wide however the
        input was sorted.
        """
        lengths = self._lengths
        while len(streams):
            even = ceil(len(streams) / ceil(len(streams) / min(WIDTH, size)))
            count = max(even, min(size // lengths[streams[0]], most))  # as many as fit whole
            group, streams, done = streams[:count], streams[count:], 0
            while len(group := group[lengths[group] > done]):
                steps = np.arange(done, min(done + size // len(group), lengths[group[0]]))[:, None]
                present = steps < lengths[group]
                yield self._order[(self._starts[group] + steps)[present]], present.sum(1)
                done += len(steps)

    def run(self, model: Model, threads: int | None, work: Callable[[Indices], None]) -> None:
        """Call `work` on the rows of every batch. Each stream stays on one thread."""
        row = prod(model.preprocessor.shape) * model.preprocessor.dtype.itemsize
        size = min(MAX_ROWS, max(MAX_BYTES // max(row, len(model.labels)), EMBED_BATCH))
        count = min(len(self.streams) // THREAD_STREAMS, len(self._order) // THREAD_ROWS)
        count = min(count, threads or min(cores(), MAX_THREADS))
        stopped = Event()

        def run_streams(streams: Indices) -> None:
            for rows, _ in self.batches(streams, size, MAX_STREAMS):
                if stopped.is_set():
                    return
                work(rows)

        if count < 2 or EMBED in model.parts:  # a backbone has threads of its own
            return run_streams(self.streams)
        with ThreadPoolExecutor(count) as pool:
            try:
                shares = [pool.submit(run_streams, self.streams[k::count]) for k in range(count)]
                for share in wait(shares, return_when=FIRST_EXCEPTION).done:
                    share.result()
            finally:  # after a failure or Ctrl-C, the other threads end with their current batch
                stopped.set()


def step_streams(
    model: Model,
    states: Floats,
    seen: Integers,
    codes: Indices,
    x: NDArray[Any],
    adapt: Flags,
    labels: Integers,
) -> tuple[Floats, Floats, Integers]:
    """Step each sample of `x` in the stream that `codes` gives, updating `states` and `seen`.

    Returns the samples' probabilities, weights and counts: NaN and 0 for one that overflows.
    """
    probabilities = np.empty((len(x), len(model.labels)), np.float32)
    weights, counts = np.empty(len(x), np.float32), np.empty(len(x), np.int64)
    schedule = Schedule(codes)
    for rows, widths in schedule.batches(schedule.streams, max(WIDTH, len(x)), WIDTH):
        group = codes[rows[: widths[0]]]
        probabilities[rows], weights[rows], states[group] = _step_group(
            model, states[group], x[rows], adapt[rows], labels[rows], widths.tolist()
        )
        usable, present = ~np.isnan(weights[rows]), np.arange(len(group)) < widths[:, None]
        added = np.zeros(present.shape, np.int64)
        added[present] = adapt[rows] & usable
        totals = seen[group] + added.cumsum(0)
        seen[group], counts[rows] = totals[-1], totals[present] * usable
    return probabilities, weights, counts


def _step_group(
    model: Model, state: Floats, x: NDArray[Any], adapt: Flags, labels: Integers, widths: list[int]
) -> tuple[Floats, Floats, Floats]:
    inputs: list[Any] = [x, labels, adapt.astype(np.float32)] if labels.max() >= 0 else [x]
    outputs, keep = [], adapt | (labels >= 0)
    always = keep.all()
    for width, stop in zip(widths, accumulate(widths), strict=True):
        step = slice(stop - width, stop)
        probabilities, weights, new = model.step(state[:width], *(each[step] for each in inputs))
        if always and finite(probabilities, weights, new):
            state[:width] = new
        else:
            usable = np.isfinite(np.column_stack([probabilities, weights, new])).all(1)
            np.copyto(state[:width], new, where=(usable & keep[step])[:, None])
            probabilities[~usable] = weights[~usable] = np.nan
        outputs.append((probabilities, weights))
    probabilities, weights = map(np.concatenate, zip(*outputs, strict=True))
    return probabilities, weights, state


def finite(*outputs: Floats) -> bool:
    return bool(np.isfinite(np.concatenate(outputs, None)).all())
