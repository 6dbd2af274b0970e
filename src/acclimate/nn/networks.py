"""What the recurrence asks of a set of networks.

Shapes: N samples, T dropout passes, K classes, J sums a stream, W values a sum.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

Features = tuple[Tensor, ...]
Masks = Sequence[Tensor]  # one for each dropout layer: T x (1 or N) x the layer's shape
Summer = Callable[[Tensor], Tensor]  # any vector for each sample, to its sums over that one's past


class Networks(nn.Module, ABC):
    decays: Tensor  # J x 1: the share of each sum that survives a sample; 1 in the paper
    width: int  # W
    passes: int  # T
    initial_beta = 1.0
    dropout: float
    dropout_shapes: Sequence[tuple[int, ...]]

    @abstractmethod
    def glance(self, x: Tensor) -> Tensor:
        """The cue: the leading part of the sample's context vector, which needs no past."""

    @abstractmethod
    def encode(self, x: Tensor, cue: Tensor, sums: Tensor) -> tuple[Features, Tensor]:
        """All that comes before the first dropout: features, and the whole context vector, N x W.

        It may read only the cue's part of `sums`. That lets an episode train in parallel.
        """

    @abstractmethod
    def classify(self, features: Features, sums: Tensor, masks: Masks) -> Tensor:
        """Logits of each dropout pass, T x N x K."""

    def guidance(
        self,
        cue: Tensor,
        features: Features,
        labels: Tensor,
        streams: Tensor,
        sums_of: Summer | None = None,
    ) -> Tensor:
        """A further training loss. Samples with a negative label take no part in it."""
        return cue.new_zeros(())

    def draw_masks(self, passes: int, samples: int = 1) -> list[Tensor]:
        keep, device = 1 - self.dropout, self.decays.device
        return [
            (torch.rand(passes, samples, *shape, device=device) < keep) / keep
            for shape in self.dropout_shapes
        ]
