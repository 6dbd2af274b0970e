"""From a predictor's answers to the figures of one scenario. Accuracies are in percent."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from acclimate.evaluation.batching import Answers
from acclimate.evaluation.gain import Gain
from acclimate.evaluation.plan import Condition, Ints, Plan

CURVE_POINTS = 100
RELIABILITY_BINS = 15
LEAST_LIKELIHOOD = 1e-7  # keeps the log loss finite when the true class got no probability


class Curve(Struct, frozen=True):
    """Means over the streams that reach each position. A long range is cut into equal bins."""

    position: list[int]  # from 1; the first of each bin
    accuracy: list[float]
    weight: list[float]
    samples: list[int]


class Bin(Struct, frozen=True):
    confidence: float
    accuracy: float
    samples: int


class Calibration(Struct, frozen=True):
    """Over all scored samples together."""

    ece: float  # percentage points
    log_loss: float  # nats
    bins: list[Bin]  # of equal width in confidence; empty ones are left out


class Control(Struct, frozen=True):
    """The same scored samples in clean episodes of 50, and the scenario's gain over that."""

    average: float
    worst: float
    change: Gain


class Score(Struct, frozen=True, kw_only=True):
    """One predictor in one scenario. Every stream counts the same, whatever its size."""

    average: float
    worst: float
    worst_tenth: float
    scored: int
    per_stream: dict[str, float]
    by_position: Curve
    calibration: Calibration
    mean_weight: dict[str, float]  # for each `Condition` that arrived
    control: Control | None = None
    against: "Score | None" = None
    gain: Gain | None = None

    def worst_streams(self) -> list[str]:
        """All streams, the least accurate first."""
        return sorted(self.per_stream, key=self.per_stream.__getitem__)

    def __repr__(self) -> str:
        return f"<Score: average {self.average:.2f}%, worst {self.worst:.2f}%>"


def worst_tenth(accuracies: Sequence[float]) -> float:
    """The mean of the lowest tenth, rounded up to whole streams."""
    return float(np.mean(sorted(accuracies)[: ceil(len(accuracies) / 10)]))


def measure(plan: Plan, answers: Answers, stream: Ints, names: Sequence[str]) -> Score:
    """`stream` gives, for each step, the index in `names` of the sample's own stream."""
    scored = plan.scored
    stream, accuracy = stream[scored], 100.0 * answers.correct[scored]
    present, _, (per_stream,) = _means(stream, accuracy)
    conditions, _, (weights,) = _means(plan.condition, answers.weight)
    return Score(
        average=float(per_stream.mean()),
        worst=float(per_stream.min()),
        worst_tenth=worst_tenth(per_stream.tolist()),
        scored=len(stream),
        per_stream=dict(zip([names[k] for k in present], per_stream.tolist(), strict=True)),
        by_position=_curve(plan.position[scored], stream, accuracy, answers.weight[scored]),
        calibration=_calibration(accuracy, answers.confidence[scored], answers.likelihood[scored]),
        mean_weight={
            Condition(k).name.lower(): float(w) for k, w in zip(conditions, weights, strict=True)
        },
    )


def _curve(position: Ints, stream: Ints, accuracy: NDArray[Any], weight: NDArray[Any]) -> Curve:
    low = position.min()
    width = ceil((position.max() - low + 1) / CURVE_POINTS)
    point = (position - low) // width
    cells, _, by_stream = _means(stream * CURVE_POINTS + point, accuracy, weight)
    points, _, (accuracy, weight) = _means(cells % CURVE_POINTS, *by_stream)
    counts = np.bincount(point)[points]
    return Curve(
        (low + width * points).tolist(), accuracy.tolist(), weight.tolist(), counts.tolist()
    )


def _calibration(
    accuracy: NDArray[Any], confidence: NDArray[Any], likelihood: NDArray[Any]
) -> Calibration:
    slot = np.minimum((confidence * RELIABILITY_BINS).astype(int), RELIABILITY_BINS - 1)
    _, counts, (claimed, reached) = _means(slot, 100.0 * confidence, accuracy)
    return Calibration(
        ece=float(np.average(np.abs(claimed - reached), weights=counts)),
        log_loss=float(-np.log(np.maximum(likelihood, LEAST_LIKELIHOOD), dtype=float).mean()),
        bins=list(map(Bin, claimed.tolist(), reached.tolist(), counts.tolist())),
    )


def _means(keys: Ints, *values: NDArray[Any]) -> tuple[Ints, Ints, list[NDArray[Any]]]:
    """The distinct keys, their counts, and the mean of each array of values for each key."""
    distinct, index, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return distinct, counts, [np.bincount(index, each) / counts for each in values]
