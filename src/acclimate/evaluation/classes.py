"""What accuracy hides: the score of a constant answer, and which classes are taken for which."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from acclimate.data.samples import Ints

CONFUSION_CLASSES = 20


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


def baseline(label: Ints, weight: NDArray[Any], classes: Sequence[str]) -> Baseline:
    shares = np.bincount(label, weight) / weight.sum()
    present = shares[shares > 0]
    entropy = float(present @ np.log(1 / present))
    return Baseline(classes[int(shares.argmax())], float(100 * shares.max()), entropy)


def confusion(
    label: Ints, predicted: Ints, weight: NDArray[Any], classes: Sequence[str]
) -> Confusion:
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
