"""Reading the sums: how much of a stream's past to trust for this sample."""

import torch
from torch import Tensor, nn
from torch.nn import functional

PRIOR_MASS = 0.3  # c(0) counts as this many samples
REMARKS = 8


class Recall(nn.Module):
    """Mixes the sample's own context vector with the mean of each decaying sum.

    The gate sees only how full the sums are and how well all these vectors agree. So it learns
    about the stream and not about its content: to take the long mean while the stream is steady,
    the short one after a change, and the sample alone when the past says nothing about it.
    """

    spans: Tensor

    def __init__(self, size: int, decays: Tensor) -> None:
        super().__init__()
        self.size = size
        self.choices = 1 + len(decays)
        self.outputs = 2 * size + REMARKS
        self.register_buffer("spans", 1 / (1 - decays), persistent=False)
        self.initial_context = nn.Parameter(torch.zeros(size))
        self.gate = nn.Sequential(
            nn.Linear(self.choices**2 + len(decays), 48),
            nn.ReLU(),
            nn.Linear(48, self.choices + REMARKS),
        )

    def forward(self, own: Tensor, sums: Tensor, mass: Tensor) -> Tensor:
        """`own` is N x size, `sums` N x J x size, and `mass`, the summed weights, N x J x 1."""
        means = (sums + PRIOR_MASS * self.initial_context) / (mass + PRIOR_MASS)
        candidates = torch.cat([own[:, None], means], dim=1)
        agreement = (candidates @ candidates.transpose(1, 2)).flatten(1) * (4 / self.size)
        fullness = (mass * (2 / self.spans)).flatten(1)
        opinion = self.gate(torch.cat([agreement - 2, fullness - 1], dim=1))
        trust, remarks = opinion.split([self.choices, REMARKS], dim=1)
        mixed = ((2 * trust).softmax(1)[:, None] @ candidates).flatten(1)
        return torch.cat([functional.layer_norm(mixed, (self.size,)), remarks, own], dim=1)
