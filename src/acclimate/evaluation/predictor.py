"""What scoring asks of a method."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from acclimate.model.episodes import Stepper, step_through


class Predictor(Protocol):
    """A method that answers whole episodes. One with `state_size` and `step` needs none of this.

    Either kind may set `learns` to true. It then also gets labels, with -1 for none, and must use
    each only after its own answer.
    """

    @property
    def looks_ahead(self) -> bool:
        """Whether an answer may depend on later samples. If so, episodes are never padded."""

    def predict_episodes(self, x: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Probabilities (B x T x K) and weights (B x T) for B new streams of T samples."""


AnyPredictor = Predictor | Stepper


def predict_episodes(
    predictor: Any, x: NDArray[Any], labels: NDArray[np.int64] | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    if not hasattr(predictor, "predict_episodes"):
        return step_through(predictor, x, labels)
    return predictor.predict_episodes(*([x] if labels is None else [x, labels]))
