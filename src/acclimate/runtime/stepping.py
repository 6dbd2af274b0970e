"""Taking the samples of many streams through the model, each stream's in turn."""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acclimate.model.model import Floats, Model
from acclimate.runtime.batching import WIDTH, Indices, Schedule

Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]


class Steps(NamedTuple):
    probabilities: Floats
    weights: Floats
    usable: Flags  # whether all the outputs were finite; if not, the row changed nothing
    seen: Integers


def step_streams(
    model: Model,
    states: Floats,
    seen: Integers,
    codes: Indices,
    x: NDArray[Any],
    adapt: Flags,
    labels: Integers,
) -> Steps:
    """Step each sample of `x` in the stream that `codes` gives. Updates `states` and `seen`."""
    probabilities = np.empty((len(x), len(model.labels)), np.float32)
    steps = Steps(probabilities, np.empty(len(x), np.float32), adapt.copy(), np.empty_like(labels))
    schedule = Schedule(codes)
    for rows, widths in schedule.batches(schedule.streams, max(WIDTH, len(x)), WIDTH):
        group = codes[rows[: widths[0]]]
        state = states[group]
        outputs = _step_group(model, state, x[rows], adapt[rows], labels[rows], widths.tolist())
        steps.probabilities[rows], steps.weights[rows], steps.usable[rows] = outputs
        present = np.arange(len(group)) < widths[:, None]
        counts = np.zeros(present.shape, np.int64)
        counts[present] = adapt[rows] & steps.usable[rows]
        counts = seen[group] + counts.cumsum(0)
        states[group], seen[group], steps.seen[rows] = state, counts[-1], counts[present]
    return steps


def _step_group(
    model: Model, state: Floats, x: NDArray[Any], adapt: Flags, labels: Integers, widths: list[int]
) -> tuple[Floats, Floats, Flags]:
    inputs: list[Any] = [x, labels, adapt.astype(np.float32)] if labels.max() >= 0 else [x]
    outputs, usable, keep = [], np.ones(len(x), bool), adapt | (labels >= 0)
    always = keep.all()
    for width, stop in zip(widths, accumulate(widths), strict=True):
        step = slice(stop - width, stop)
        *answer, new = model.step(state[:width], *(each[step] for each in inputs))
        if always and finite(*answer, new):
            state[:width] = new
        else:
            usable[step] = np.isfinite(np.column_stack([*answer, new])).all(1)
            np.copyto(state[:width], new, where=(usable[step] & keep[step])[:, None])
        outputs.append(answer)
    probabilities, weights = map(np.concatenate, zip(*outputs, strict=True))
    return probabilities, weights, usable


def finite(*outputs: Floats) -> bool:
    return bool(np.isfinite(np.concatenate(outputs, None)).all())
