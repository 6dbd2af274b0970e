"""The answer to one sample, and the answers to many."""

from collections.abc import Sequence
from typing import Any, Self, overload

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray


class Prediction(Struct, frozen=True):
    """The answer to one sample. An unusable sample has only `stream` and `error`."""

    stream: str
    prediction: str | None = None
    confidence: float | None = None  # the probability of `prediction`
    weight: float | None = None  # how much the sample adds to its stream's context
    seen: int | None = None  # the stream's accepted samples, this one included
    error: str | None = None
    probabilities: dict[str, float] = {}  # by label, in the model's order

    @classmethod
    def of(
        cls, stream: str, labels: Sequence[str], chances: list[float], weight: float, seen: int
    ) -> Self:
        best = max(chances)
        by_label = dict(zip(labels, chances, strict=True))
        return cls(stream, labels[chances.index(best)], best, weight, seen, None, by_label)


class Predictions(Sequence[Prediction]):
    """A sequence of `Prediction`, kept as arrays. An unusable sample's row is NaN, with 0 seen."""

    def __init__(self, labels: Sequence[str], streams: Sequence[str] | NDArray[Any]) -> None:
        self.labels = labels
        self.streams = np.array(streams, object)
        self.probabilities = np.full((len(streams), len(labels)), np.nan, np.float32)
        self.weights = np.full(len(streams), np.nan, np.float32)
        self.seen = np.zeros(len(streams), np.int64)
        self.errors: dict[int, str] = {}  # by position
        self.replays = np.zeros(len(streams), bool)  # answered from an idempotency key's receipt
        self.learned = 0  # the number of labels that were learned

    @property
    def replayed(self) -> int:
        return int(np.count_nonzero(self.replays))

    def __repr__(self) -> str:
        return f"<Predictions: {len(self)} samples, {len(self.errors)} unusable>"

    def __len__(self) -> int:
        return len(self.streams)

    @overload
    def __getitem__(self, index: int) -> Prediction: ...
    @overload
    def __getitem__(self, index: slice) -> list[Prediction]: ...
    def __getitem__(self, index: int | slice) -> Prediction | list[Prediction]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        i = range(len(self))[index]
        if i in self.errors:
            return Prediction(self.streams[i], error=self.errors[i])
        chances = self.probabilities[i].tolist()
        weight, seen = self.weights.item(i), self.seen.item(i)
        return Prediction.of(self.streams[i], self.labels, chances, weight, seen)

    def place(self, rows: NDArray[np.intp], part: "Predictions") -> None:
        """Copy in the answers to some of the rows."""
        self.probabilities[rows] = part.probabilities
        self.weights[rows] = part.weights
        self.seen[rows] = part.seen
        self.errors |= {int(rows[i]): error for i, error in part.errors.items()}
        self.replays[rows] = part.replays
        self.learned += part.learned
