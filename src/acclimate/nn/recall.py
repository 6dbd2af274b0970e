"""Reading the sums: how much of a stream's past to trust for this sample."""

import torch
from torch import Tensor, nn
from torch.nn import functional

PRIOR_MASS = 0.3  # c(0) counts as this many samples
REMARKS = 8  # further outputs of the gate, for the layers that use the reading


def trust_logit(remarks: Tensor) -> Tensor:
    """The first remark says whether the past is this sample's stream's. It starts near yes."""
    return 2 * remarks[:, :1] + 2


class Recall(nn.Module):
    """Mixes the sample's own context vector with the means of the decaying sums.

    The gate sees only how full the sums are, and how well they agree with each other and with the
    sample. So it learns about streams and not about their content: to take the long mean while a
    stream is steady, the short one after a change, and the sample alone among strangers.
    `advice` is an earlier gate's remarks, and its trust then stands for this one's.
    """

    spans: Tensor

    def __init__(self, size: int, decays: Tensor, advice: int = 0) -> None:
        super().__init__()
        self.size, self.count = size, len(decays)
        self.outputs = 2 * size + REMARKS
        self.register_buffer("spans", 1 / (1 - decays), persistent=False)
        self.initial_context = nn.Parameter(torch.zeros(size))
        self.gate = nn.Sequential(
            nn.Linear((1 + self.count) ** 2 + self.count + advice, 48),
            nn.ReLU(),
            nn.Linear(48, 1 + self.count + REMARKS),
        )

    def forward(self, own: Tensor, sums: Tensor, mass: Tensor, *advice: Tensor) -> Tensor:
        """`own` is N x size, `sums` N x J x size, and `mass`, the summed weights, N x J x 1."""
        means = (sums + PRIOR_MASS * self.initial_context) / (mass + PRIOR_MASS)
        vectors = torch.cat([own[:, None], means], dim=1)
        # Both are brought to about -1 to 1.
        agreement = (vectors @ vectors.transpose(1, 2)).flatten(1) * (4 / self.size) - 2
        fullness = (mass * (2 / self.spans)).flatten(1) - 1
        opinion = self.gate(torch.cat([agreement, fullness, *advice], dim=1))
        choice, remarks = opinion.split([1 + self.count, REMARKS], dim=1)
        mixed = ((2 * choice).softmax(1)[:, None] @ vectors).flatten(1)
        trust = trust_logit(advice[0] if advice else remarks).sigmoid()
        context = own + trust * (functional.layer_norm(mixed, (self.size,)) - own)
        return torch.cat([context, remarks, own], dim=1)
