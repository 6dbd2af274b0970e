"""From a predictor's answers to the figures of one scenario. Accuracies are in percent."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from acclimate.data.samples import Ints
from acclimate.errors import DataError
from acclimate.evaluation.gain import Gain, paired_gain
from acclimate.evaluation.plan import Condition
from acclimate.evaluation.predictor import Answers

CONFUSION_CLASSES = 20
CURVE_POINTS = 100
RELIABILITY_BINS = 15
LEAST_LIKELIHOOD = 1e-7  # keeps the log loss finite when the true class got no probability
THRESHOLDS = (0, 10, 20, 30, 40, 50, 55, 60, 65, 70, 75, 80, 85, 90, 95, 98, 99, 99.9)

Floats = NDArray[np.floating[Any]]


class Baseline(Struct, frozen=True):
    """The best answer that ignores the sample: the scored data's own shares of the classes."""

    label: str  # the commonest
    accuracy: float
    log_loss: float


class Confusion(Struct, frozen=True):
    """Samples by true class (rows) and answer (columns), averaged over the shuffles."""

    labels: list[str]  # of many classes, those with the most errors
    counts: list[list[float]]
    other: list[float]  # for each row, the answers outside `labels`


class Curve(Struct, frozen=True):
    """Means over the streams that reach each position. A long range is cut into equal bins."""

    position: list[int]  # from 1; the first of each bin
    accuracy: list[float]
    weight: list[float]
    samples: list[int]


class Threshold(Struct, frozen=True):
    """What is left after abstaining below a confidence. Every stream counts the same."""

    confidence: float
    answered: float
    accuracy: float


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
    log_loss: float  # nats
    balanced_accuracy: float  # the mean of `recall`
    baseline: Baseline
    scored: int  # answers; a sample gives one in every shuffle
    per_stream: dict[str, float]
    per_stream_log_loss: dict[str, float]
    per_stream_samples: dict[str, int]
    recall: dict[str, float]  # of each class that was scored, over all streams together
    per_class_samples: dict[str, int]
    confusion: Confusion
    by_position: Curve
    by_confidence: list[Threshold]  # those that no answer reached are left out
    calibration: Calibration
    mean_weight: dict[str, float]  # for each `Condition` that arrived
    control: Control | None = None
    against: "Score | None" = None
    gain: Gain | None = None
    log_loss_gain: Gain | None = None  # the rival's less ours, so that more is better here too

    def __repr__(self) -> str:
        return f"<Score: average {self.average:.2f}%, worst {self.worst:.2f}%>"

    def versus(self, rival: "Score", *, level: float = 0.95, seed: int = 0) -> "Score":
        """This score with `against` and both gains filled in."""
        losses = rival.per_stream_log_loss, self.per_stream_log_loss
        return replace(
            self,
            against=rival,
            gain=paired_gain(self.per_stream, rival.per_stream, level=level, seed=seed),
            log_loss_gain=paired_gain(*losses, level=level, seed=seed),
        )

    def worst_streams(self) -> list[str]:
        """All streams, the least accurate first; of equals, the larger."""
        return sorted(
            self.per_stream,
            key=lambda name: (self.per_stream[name], -self.per_stream_samples[name]),
        )

    @property
    def worst_samples(self) -> int:
        """The size of the worst stream."""
        return self.per_stream_samples[self.worst_streams()[0]]

    def worst_classes(self) -> list[str]:
        """All classes, the lowest recall first; of equals, the larger."""
        return sorted(
            self.recall, key=lambda name: (self.recall[name], -self.per_class_samples[name])
        )


def worst_tenth(accuracies: Sequence[float]) -> float:
    """The mean of the lowest tenth, rounded up to whole streams."""
    return float(np.mean(sorted(accuracies)[: ceil(len(accuracies) / 10)]))


def measure(answers: Answers, streams: Sequence[str], classes: Sequence[str]) -> Score:
    """`streams` and `classes` name the numbers in `answers`."""
    conditions, _, (weights,) = _means(answers["condition"], answers["weight"])
    scored = answers[(answers["condition"] <= Condition.NOISY) & (answers["label"] >= 0)]
    if not len(scored):
        raise DataError("there is nothing to score: no sample has a label")
    stream, label, confidence = scored["stream"], scored["label"], scored["confidence"]
    accuracy = 100.0 * (scored["predicted"] == label)
    loss = -np.log(np.maximum(scored["likelihood"], LEAST_LIKELIHOOD), dtype=float)
    # An answer's part of its stream, and of its sample, which is answered once in every shuffle.
    of_stream, of_sample = (1 / np.bincount(each)[each] for each in (stream, scored["sample"]))

    present, _, (per_stream, losses) = _means(stream, accuracy, loss)
    seen, _, (recall,) = _means(label, accuracy)

    def samples_by(key: Ints) -> Ints:
        return np.bincount(key, of_sample)[np.unique(key)].round().astype(int)

    return Score(
        average=float(per_stream.mean()),
        worst=float(per_stream.min()),
        worst_tenth=worst_tenth(per_stream.tolist()),
        log_loss=float(losses.mean()),
        balanced_accuracy=float(recall.mean()),
        baseline=_baseline(label, of_stream, classes),
        scored=len(scored),
        per_stream=_named(streams, present, per_stream),
        per_stream_log_loss=_named(streams, present, losses),
        per_stream_samples=_named(streams, present, samples_by(stream)),
        recall=_named(classes, seen, recall),
        per_class_samples=_named(classes, seen, samples_by(label)),
        confusion=_confusion(label, scored["predicted"], of_sample, classes),
        by_position=_curve(scored["position"], stream, accuracy, scored["weight"]),
        by_confidence=_thresholds(accuracy, confidence, of_stream),
        calibration=_calibration(accuracy, confidence, loss),
        mean_weight=_named([each.name.lower() for each in Condition], conditions, weights),
    )


def _baseline(label: Ints, weight: Floats, classes: Sequence[str]) -> Baseline:
    shares = np.bincount(label, weight) / weight.sum()
    present = shares[shares > 0]
    entropy = float(present @ np.log(1 / present))
    return Baseline(classes[int(shares.argmax())], float(100 * shares.max()), entropy)


def _confusion(label: Ints, predicted: Ints, weight: Floats, classes: Sequence[str]) -> Confusion:
    involved = np.union1d(label, predicted[predicted >= 0])
    errors = np.bincount(label, weight * (predicted != label), len(classes))
    kept = np.sort(involved[np.argsort(-errors[involved], stable=True)[:CONFUSION_CLASSES]])
    # Every other class, and the -1 of no answer, goes to one more row and column.
    place = np.full(len(classes) + 1, len(kept))
    place[kept] = np.arange(len(kept))
    counts = np.zeros((len(kept) + 1,) * 2)
    np.add.at(counts, (place[label], place[predicted]), weight)
    counts = counts[:-1].round(2)
    return Confusion([classes[k] for k in kept], counts[:, :-1].tolist(), counts[:, -1].tolist())


def _curve(position: Ints, stream: Ints, accuracy: Floats, weight: Floats) -> Curve:
    low = position.min()
    width = ceil((position.max() - low + 1) / CURVE_POINTS)
    point = (position - low) // width
    cells, _, by_stream = _means(stream.astype(int) * CURVE_POINTS + point, accuracy, weight)
    points, _, (accuracy, weight) = _means(cells % CURVE_POINTS, *by_stream)
    counts = np.bincount(point)[points]
    return Curve(
        (low + width * points).tolist(), accuracy.tolist(), weight.tolist(), counts.tolist()
    )


def _thresholds(accuracy: Floats, confidence: Floats, weight: Floats) -> list[Threshold]:
    return [
        Threshold(
            confidence=least,
            answered=float(100 * weight[kept].sum() / weight.sum()),
            accuracy=float(np.average(accuracy[kept], weights=weight[kept])),
        )
        for least in THRESHOLDS
        if (kept := confidence >= least / 100).any()
    ]


def _calibration(accuracy: Floats, confidence: Floats, loss: Floats) -> Calibration:
    slot = np.minimum((confidence * RELIABILITY_BINS).astype(int), RELIABILITY_BINS - 1)
    _, counts, (claimed, reached) = _means(slot, 100.0 * confidence, accuracy)
    return Calibration(
        ece=float(np.average(np.abs(claimed - reached), weights=counts)),
        log_loss=float(loss.mean()),
        bins=list(map(Bin, claimed.tolist(), reached.tolist(), counts.tolist())),
    )


def _means(keys: Ints, *values: Floats) -> tuple[Ints, Ints, list[Floats]]:
    """The distinct keys, their counts, and the mean of each array of values for each key."""
    counts = np.bincount(keys)
    distinct = np.flatnonzero(counts)
    counts = counts[distinct]
    return distinct, counts, [np.bincount(keys, each)[distinct] / counts for each in values]


def _named(names: Sequence[str], keys: Ints, values: NDArray[Any]) -> dict[str, Any]:
    return {names[key]: value for key, value in zip(keys, values.tolist(), strict=True)}
