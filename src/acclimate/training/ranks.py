"""The processes that train one model. There is one, unless torchrun started several."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from torch import Tensor

    from acclimate.training.episodes import Episodes

T = TypeVar("T")


class Ranks:
    """One process alone; `Team` is several. Every rank must make the same calls in one order."""

    rank, size = 0, 1

    def gather(self, value: T) -> list[T]:
        """Every rank's `value`, by rank."""
        return [value]

    def first(self, work: Callable[[], T]) -> T:
        """Only rank 0 does the `work`, and every rank gets its result."""
        return work()

    def agree(self, **facts: Any) -> None:
        """Refuse to go on unless every rank has the same `facts`."""

    def loss_of(self, method: Any) -> "Callable[[Episodes], Tensor]":
        """`method.loss`, such that its gradient is the mean of all ranks' gradients."""
        return method.loss


ALONE = Ranks()
