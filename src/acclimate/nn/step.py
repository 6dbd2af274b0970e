"""Section 3 of the paper: uncertainty-guided context aggregation, one sample at a time.

    p(k) = mean over dropout passes of softmax g(x(k), c(k-1))
    u(k) = exp(-beta H(p(k)))
    c(k) = decay^u(k) c(k-1) + u(k) h(x(k))

The paper's decay is 1. Ours is raised to the weight, so that an outlier neither adds nor erases.
The learned c(0) is added where a sum is read, so a new stream's state is all zeros.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from acclimate.nn.networks import Masks, Networks


class Step(NamedTuple):
    """The result of one sample for each of N streams."""

    probabilities: Tensor  # N x K
    weight: Tensor  # N
    state: Tensor  # N x state_size, after the sample
    features: Tensor  # N x D, the encoder's


class Recurrence(nn.Module):
    """`cumsum` fixes u at 1. `static` fixes it at 0, so that every sample is a stream's first."""

    def __init__(self, networks: Networks, method: str, includes_current: bool = False) -> None:
        super().__init__()
        self.networks = networks
        self.method = method
        self.includes_current = includes_current  # answer from c(k), not from c(k-1)
        self.state_size = len(networks.decays) * networks.width
        self.log_beta = nn.Parameter(torch.tensor(networks.initial_beta).log())
        # The T masks are drawn once, so that an answer never depends on chance.
        self.masks = nn.ParameterList(networks.draw_masks(networks.passes)).requires_grad_(False)

    def forward(self, state: Tensor, x: Tensor) -> Step:
        return self.step(state, x, self.networks.input_context(x), list(self.masks))

    def step(self, state: Tensor, x: Tensor, input_context: Tensor, masks: Masks) -> Step:
        networks = self.networks
        sums = state.view(-1, len(networks.decays), networks.width)
        encoded = networks.encode(x, input_context, sums)
        probabilities = networks.classify(encoded, sums, masks).softmax(-1).mean(0)
        weight = self.weigh(entropy(probabilities)) * networks.reliability(x)
        u = weight[:, None, None]
        sums = networks.decays**u * sums + u * encoded.context[:, None]
        if self.includes_current:
            encoded = networks.encode(x, input_context, sums)
            probabilities = networks.classify(encoded, sums, masks).softmax(-1).mean(0)
        return Step(probabilities, weight, sums.flatten(1), encoded.features)

    def weigh(self, bits: Tensor) -> Tensor:
        if self.method == "uncertainty":
            return torch.exp(-self.log_beta.exp() * bits)
        return torch.ones_like(bits) if self.method == "cumsum" else torch.zeros_like(bits)


def entropy(probabilities: Tensor) -> Tensor:
    """In bits. The floor keeps 0 log 0 at 0 when the logits saturate."""
    return -(probabilities * probabilities.clamp(min=1e-30).log2()).sum(-1)
