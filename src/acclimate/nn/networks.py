"""What the recurrence asks of a set of networks.

Shapes: N samples, T dropout passes, K classes, J sums a stream, W values a sum.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

Masks = Sequence[Tensor]  # one for each dropout layer: T x (1 or N) x the layer's shape


@dataclass(frozen=True)
class Encoded:
    """All that comes before the first dropout."""

    hidden: Tensor  # N x D, or N feature maps
    context: Tensor  # N x W: what the sample adds to its stream's sums

    @property
    def features(self) -> Tensor:
        return self.hidden if self.hidden.ndim == 2 else self.hidden.mean((2, 3))


class Networks(nn.Module, ABC):
    decays: Tensor  # J x 1: the share of each sum that survives a sample; 1 in the paper
    width: int  # W
    passes: int  # T
    initial_beta = 1.0
    dropout: float
    dropout_shapes: Sequence[tuple[int, ...]]

    @abstractmethod
    def input_context(self, x: Tensor) -> Tensor:
        """The leading part of the sample's context vector, which needs no past."""

    @abstractmethod
    def encode(self, x: Tensor, input_context: Tensor, sums: Tensor) -> Encoded:
        """It may read only the input context's part of `sums`, so an episode trains in parallel."""

    @abstractmethod
    def classify(self, encoded: Encoded, sums: Tensor, masks: Masks) -> Tensor:
        """Logits of each dropout pass, T x N x K."""

    def reliability(self, x: Tensor) -> Tensor | float:
        """A factor on each sample's weight that needs no answer."""
        return 1.0

    def auxiliary_loss(
        self, encoded: Encoded, labels: Tensor, streams: Tensor, past: Tensor | None = None
    ) -> Tensor:
        """Samples with a negative label take no part. `past` is `Unrolled.by_stream`."""
        return encoded.context.new_zeros(())

    def draw_masks(self, passes: int, samples: int = 1) -> list[Tensor]:
        keep, device = 1 - self.dropout, self.decays.device
        return [
            (torch.rand(passes, samples, *shape, device=device) < keep) / keep
            for shape in self.dropout_shapes
        ]
