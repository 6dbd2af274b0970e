"""Cutting many streams' samples into batches, and running them on several threads."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from math import ceil, prod
from threading import Event
from typing import NamedTuple

import numpy as np

from acclimate.data.dataset import Indices
from acclimate.model.model import EMBED, EMBED_BATCH, Model
from acclimate.runtime import waves

MAX_ROWS, MAX_STREAMS, MAX_BYTES = 8192, 1024, 2 << 20  # of a batch
LANE_STREAMS, LANE_ROWS = 8, 128  # with fewer, threads mostly wait for each other's Python
MOST_LANES = 8  # by default, for the same reason


class Chunk(NamedTuple):
    rows: Indices  # stream by stream, each stream's in the order in which they count
    ended: Indices  # the streams that have no later rows


def run(
    model: Model,
    order: Indices,
    lengths: Indices,
    threads: int | None,
    work: Callable[[Chunk], None],
) -> None:
    """Call `work` on every batch. `order` holds the rows of stream 0, then of stream 1, and so on.

    Streams are dealt out to lanes, which share nothing and so need no order between them.
    """
    sample = prod(model.preprocessor.shape) * model.preprocessor.dtype.itemsize
    size = min(MAX_ROWS, max(MAX_BYTES // sample, EMBED_BATCH))
    starts = lengths.cumsum() - lengths
    streams = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    most = threads or min(cores(), MOST_LANES)
    count = min(len(streams) // LANE_STREAMS, len(order) // LANE_ROWS, most)
    stopped = Event()

    def lane(own: Indices) -> None:
        for places, ended in _chunks(own, starts, lengths, size):
            if stopped.is_set():
                return
            work(Chunk(order[places], ended))

    if count < 2 or EMBED in model.parts:  # a backbone already runs on every core
        return lane(streams)
    with ThreadPoolExecutor(count) as pool:
        try:
            lanes = [pool.submit(lane, streams[k::count]) for k in range(count)]
            for done in wait(lanes, return_when=FIRST_EXCEPTION).done:
                done.result()
        finally:  # after a failure or Ctrl-C, the other lanes end with their current batch
            stopped.set()


def _chunks(
    streams: Indices, starts: Indices, lengths: Indices, size: int
) -> Iterator[tuple[Indices, Indices]]:
    """Batches of up to `size` places in the order, for `streams` sorted from longest to shortest.

    A group of streams ends before the next begins. So a batch is a few wide waves over a few
    streams, however the input was sorted.
    """
    while len(streams):
        even = ceil(len(streams) / ceil(len(streams) / min(waves.WIDTH, size)))
        short = min(size // lengths[streams[0]], MAX_STREAMS)  # as many as fit whole
        group, streams = np.split(streams, [max(even, short)])
        turn = 0
        while len(group):
            turns = np.arange(turn, min(turn + size // len(group), lengths[group[0]]))
            turn += len(turns)
            going = lengths[group] > turn
            yield (starts[group, None] + turns)[turns < lengths[group, None]], group[~going]
            group = group[going]


def cores() -> int:
    """How many this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
