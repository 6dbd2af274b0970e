"""Batching a recurrence. A wave holds at most one sample of each stream, so it is one `step`."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acclimate.data.dataset import Indices
from acclimate.model.model import Floats, Model

WIDTH = 256  # streams a wave; wider ones fall out of the processor's cache and gain nothing


def schedule(slots: Indices) -> tuple[Indices, list[int]]:
    """An order for the samples that keeps each stream's own, and the edges of the waves in it.

    `slots` numbers each sample's stream, from 0.
    Streams of like length share their waves.
    """
    lengths = np.bincount(slots)
    by_stream = np.argsort(slots, kind="stable")
    turn = np.empty_like(slots)
    turn[by_stream] = np.arange(len(slots)) - (lengths.cumsum() - lengths)[slots[by_stream]]
    group = np.argsort(np.argsort(-lengths, kind="stable")) // WIDTH
    wave = group[slots] * len(slots) + turn
    order = np.argsort(wave, kind="stable")
    return order, np.flatnonzero(np.diff(wave[order], prepend=-1, append=-1)).tolist()


class Steps(NamedTuple):
    probabilities: Floats
    weights: Floats
    seen: NDArray[np.int64]
    usable: NDArray[np.bool_]


def run(
    model: Model,
    states: Floats,
    seen: NDArray[np.int64],
    slots: Indices,
    x: NDArray[Any],
    adapt: NDArray[np.bool_],
) -> Steps:
    """Step each sample of `x` in the stream that `slots` gives. Updates `states` and `seen`."""
    order, edges = schedule(slots)
    slots, x, kept = slots[order], x[order], adapt[order]
    probabilities = np.empty((len(x), len(model.labels)), np.float32)
    weights = np.empty(len(x), np.float32)
    counts = np.empty(len(x), np.int64)
    usable = np.ones(len(x), bool)
    always = bool(kept.all())
    for start, stop in pairwise(edges):
        wave = slice(start, stop)
        who = adapted = slots[wave]
        p, weight, state = model.step(states.take(who, 0), x[wave])
        if not (always and finite(p, weight, state)):
            usable[wave] = np.isfinite(np.column_stack([p, weight, state])).all(1)
            accepted = usable[wave] & kept[wave]
            adapted, state = who[accepted], state[accepted]
        states[adapted] = state
        seen[adapted] += 1
        probabilities[wave], weights[wave], counts[wave] = p, weight, seen[who]
    back = np.argsort(order)
    return Steps(probabilities[back], weights[back], counts[back], usable[back])


def finite(*outputs: Floats) -> bool:
    # On arrays this small, searching the flags' bytes takes a tenth of the time of `.all()`.
    return 0 not in np.isfinite(np.concatenate(outputs, None)).tobytes()
