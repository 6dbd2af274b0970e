"""Keeping missing values, and values far outside training's range, out of a stream's context."""

import torch
from torch import Tensor, nn
from torch.nn import functional

# How many times less a sample weighs if all its columns are missing, or 1.4 times their limits.
MISSING_PENALTY, OUTLIER_PENALTY = 100, 2000


class OutlierWeight(nn.Module):
    """A factor on a sample's weight. A model can be sure of a -9999, so entropy will not do.

    It falls with the share of the relevant columns that are missing or out of range. It never
    reaches 0, so that a stream with a dead sensor still adapts, though slowly.
    """

    squared_limits: Tensor
    penalties: Tensor
    trained: Tensor  # 0 for a missing flag that never fired, whose weights would be random

    def __init__(self, examples: Tensor, relevance: Tensor, flagged: bool) -> None:
        """`relevance` has a factor for each leading column. If `flagged`, their flags follow."""
        super().__init__()
        numbers = slice(len(relevance))
        flags = slice(len(relevance), len(relevance) * (1 + flagged))
        values = examples.view(*examples.shape[:2], -1)  # N x columns x time
        shares = relevance.square() / relevance.square().sum() / values.shape[2]
        largest = values.abs().amax((0, 2))
        limits, penalties = torch.zeros(2, len(largest))
        # Prepared values are logarithmic far out, so this is about three times the range.
        limits[numbers] = (largest + (largest / 2).clamp(min=1))[numbers]
        penalties[numbers] = OUTLIER_PENALTY * shares / limits[numbers].square()
        # The network has learned to cope with gaps as far as training had them.
        gaps = values[:, flags].mean((0, 2))
        penalties[flags] = (1 / gaps - 1).clamp(max=MISSING_PENALTY) * shares[: len(gaps)]
        trained = torch.ones_like(largest)
        trained[flags] = (gaps > 0).float()
        self.register_buffer("squared_limits", limits.square().repeat_interleave(values.shape[2]))
        self.register_buffer("penalties", penalties.repeat_interleave(values.shape[2]))
        self.register_buffer("trained", trained.view(-1, *[1] * (examples.ndim - 2)))

    def forward(self, x: Tensor) -> Tensor:
        excess = functional.relu((x * x).flatten(1) - self.squared_limits)
        return (excess @ self.penalties + 1).reciprocal()
