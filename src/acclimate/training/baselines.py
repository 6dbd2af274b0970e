"""A control: the adaptive model on another stream's context."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.samples import Samples
from acclimate.model import Model
from acclimate.model.model import Floats


@dataclass(frozen=True)
class Swapped:
    """Answers each stream from the context that another stream has built by then.

    Its samples are pairs of rows of `x`: the one to answer, and the one to adapt to.
    """

    model: Model
    x: NDArray[Any]
    looks_ahead = False

    def predict_episodes(self, x: NDArray[Any]) -> tuple[Floats, Floats]:
        episodes, length, _ = x.shape
        state = np.zeros((episodes, self.model.state_size), np.float32)
        probabilities = np.empty((episodes, length, len(self.model.labels)), np.float32)
        weights = np.empty((episodes, length), np.float32)
        for k in range(length):
            probabilities[:, k], *_ = self.model.step(state, self.x[x[:, k, 0]])
            _, weights[:, k], state = self.model.step(state, self.x[x[:, k, 1]])
        return probabilities, weights


def with_donors(samples: Samples, seed: int) -> Samples:
    """The pairs that `Swapped` takes. Each stream's donor is the one before it."""
    rng = np.random.default_rng(seed)
    streams = list(samples.rows_by_stream.values())
    pairs = np.arange(len(samples.x)).repeat(2).reshape(-1, 2)
    for k, rows in enumerate(streams):
        donor = streams[k - 1]
        # Started anywhere, since streams that follow one script would give each other's labels.
        pairs[rows, 1] = np.resize(np.roll(donor, rng.integers(len(donor))), len(rows))
    return replace(samples, x=pairs)
