"""The context gate: how much of a stream's past to trust for this sample."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

PRIOR_MASS = 0.3  # c(0) counts as this many samples
SIGNALS = 8


class Gated(NamedTuple):
    context: Tensor  # the stream's, as far as it is trusted
    signals: Tensor  # further outputs of the gate, for the layers that read the context
    own: Tensor  # the sample's own context vector


def trust_logit(signals: Tensor) -> Tensor:
    """The first signal says whether the past is this sample's stream's. It starts near yes."""
    return 2 * signals[:, :1] + 2


class ContextGate(nn.Module):
    """Mixes the sample's own context vector with the means of the decaying sums.

    The gate sees only how full the sums are, and how well they agree with each other and with the
    sample. So it learns about streams and not about their content: to take the long mean while a
    stream is steady, the short one after a change, and the sample alone among mixed streams.
    A `chained` gate also sees an earlier gate's signals, whose trust then stands for its own.
    """

    spans: Tensor

    def __init__(self, size: int, decays: Tensor, chained: bool = False) -> None:
        super().__init__()
        self.size, self.count = size, len(decays)
        self.outputs = 2 * size + SIGNALS
        self.register_buffer("spans", 1 / (1 - decays), persistent=False)
        self.initial_context = nn.Parameter(torch.zeros(size))
        self.layers = nn.Sequential(
            nn.Linear((1 + self.count) ** 2 + self.count + chained * SIGNALS, 48),
            nn.ReLU(),
            nn.Linear(48, 1 + self.count + SIGNALS),
        )

    def forward(
        self, own: Tensor, sums: Tensor, mass: Tensor, earlier: Gated | None = None
    ) -> Gated:
        """`own` is N x size, `sums` N x J x size, and `mass`, the summed weights, N x J x 1."""
        means = (sums + PRIOR_MASS * self.initial_context) / (mass + PRIOR_MASS)
        vectors = torch.cat([own[:, None], means], dim=1)
        # Both are brought to about -1 to 1.
        agreement = (vectors @ vectors.transpose(1, 2)).flatten(1) * (4 / self.size) - 2
        fullness = (mass * (2 / self.spans)).flatten(1) - 1
        inputs = [agreement, fullness, earlier.signals] if earlier else [agreement, fullness]
        choice, signals = self.layers(torch.cat(inputs, dim=1)).split([1 + self.count, SIGNALS], 1)
        mixed = ((2 * choice).softmax(1)[:, None] @ vectors).flatten(1)
        trust = trust_logit(earlier.signals if earlier else signals).sigmoid()
        return Gated(own + trust * (functional.layer_norm(mixed, (self.size,)) - own), signals, own)
