"""The loop over time, for anything that answers one sample of each stream at a time."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class Stepper(Protocol):
    state_size: int

    def step(self, state: Any, x: Any, labels: Any = None, /) -> tuple[Any, Any, Any]:
        """Probabilities, weights and new states. `labels` is left out where there are none."""


def step_through(
    model: Stepper, x: NDArray[Any], labels: NDArray[np.int64] | None = None
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Probabilities and weights for B x T samples, each row a new stream.

    `labels` is B x T, with -1 for none. Each is given with its sample, and counts after its answer.
    """
    state = np.zeros((len(x), model.state_size), np.float32)
    inputs = [x] if labels is None else [x, labels]
    probabilities, weights = [], []
    for k in range(x.shape[1]):
        answer, weight, state = model.step(state, *(each[:, k] for each in inputs))
        probabilities.append(answer)
        weights.append(weight)
    return np.stack(probabilities, axis=1), np.stack(weights, axis=1)
