"""What scoring asks of a method."""

from typing import Any, Protocol

from numpy.typing import NDArray


class Predictor(Protocol):
    """All that the evaluator asks of a method. A `Model` is one."""

    @property
    def looks_ahead(self) -> bool:
        """Whether an answer may depend on later samples. If so, episodes are never padded."""

    def predict_episodes(self, x: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Probabilities (B x T x K) and weights (B x T) for B new streams of T samples."""
