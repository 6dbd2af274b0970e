"""Section 3 of the paper: uncertainty-guided context aggregation, one sample at a time.

    p(k) = mean over dropout passes of softmax g(x(k), c(k-1))
    u(k) = exp(-beta H(p(k)))
    c(k) = decay^u(k) c(k-1) + u(k) h(x(k))

The paper's decay is 1. Ours is raised to the weight, so that junk neither adds nor erases.
The learned c(0) is added where a sum is read, so a new stream's state is all zeros.
"""

import torch
from torch import Tensor, nn

from acclimate.nn.networks import Masks, Networks

METHODS = ("uncertainty", "cumsum", "static")


class Recurrence(nn.Module):
    """`cumsum` fixes u at 1. `static` fixes it at 0, so that every sample is a stream's first."""

    def __init__(self, networks: Networks, method: str, includes_current: bool = False) -> None:
        super().__init__()
        self.networks = networks
        self.method = method
        self.includes_current = includes_current  # answer from c(k), not from c(k-1)
        self.state_size = len(networks.decays) * networks.width
        self.log_beta = nn.Parameter(torch.tensor(networks.initial_beta).log())

    def step(
        self, state: Tensor, x: Tensor, masks: Masks, cue: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One sample for each of N streams: probabilities N x K, weights N and the new state."""
        networks = self.networks
        cue = networks.glance(x) if cue is None else cue

        def predict(sums: Tensor) -> tuple[Tensor, Tensor]:
            features, context = networks.encode(x, cue, sums)
            return networks.classify(features, sums, masks).softmax(-1).mean(0), context

        sums = state.view(-1, len(networks.decays), networks.width)
        probabilities, context = predict(sums)
        weight = self.weigh(entropy(probabilities))
        u = weight[:, None, None]
        sums = networks.decays**u * sums + u * context[:, None]
        if self.includes_current:
            probabilities, _ = predict(sums)
        return probabilities, weight, sums.flatten(1)

    def weigh(self, bits: Tensor) -> Tensor:
        if self.method == "uncertainty":
            return torch.exp(-self.log_beta.exp() * bits)
        return torch.ones_like(bits) if self.method == "cumsum" else torch.zeros_like(bits)


def entropy(probabilities: Tensor) -> Tensor:
    """In bits. The floor keeps 0 log 0 at 0 when the logits saturate."""
    return -(probabilities * probabilities.clamp(min=1e-30).log2()).sum(-1)
