"""What `assess` scores beside fitted models: the user's own scores, and a swapped context."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.samples import Ints, Samples
from acclimate.model import Model
from acclimate.model.model import Floats


@dataclass(frozen=True)
class GivenScores:
    """Answers with the log-probabilities that end each row, as they are."""

    classes: int
    looks_ahead = False

    def predict_episodes(self, x: Floats) -> tuple[Floats, Floats]:
        return np.exp(x[..., -self.classes :]), np.zeros(x.shape[:2], np.float32)


class Swapped:
    """Answers each stream from the context that another stream has built by then.

    Its samples are pairs of rows of `x`: the one to answer, and the one to adapt to.
    """

    def __init__(self, model: Model, x: NDArray[Any]) -> None:
        self.model, self.x, self.state_size = model, x, model.state_size

    def step(self, state: Floats, x: Ints) -> tuple[Floats, Floats, Floats]:
        probabilities, *_ = self.model.step(state, self.x[x[:, 0]])
        _, weights, state = self.model.step(state, self.x[x[:, 1]])
        return probabilities, weights, state


def with_donors(samples: Samples, seed: int) -> Samples:
    """The pairs that `Swapped` takes. Each stream's donor is the one before it."""
    rng = np.random.default_rng(seed)
    streams = list(samples.rows_by_stream.values())
    pairs = np.arange(len(samples.x)).repeat(2).reshape(-1, 2)
    for k, rows in enumerate(streams):
        donor = streams[k - 1]
        # Far out of step, since streams that follow one script would give each other's labels.
        offset = round(len(donor) * rng.uniform(0.25, 0.75))
        pairs[rows, 1] = np.resize(np.roll(donor, offset), len(rows))
    return replace(samples, x=pairs)
