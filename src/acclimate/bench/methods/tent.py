"""Tent (Wang et al. 2021): batch-norm adaptation, and entropy minimised over its affine terms."""

import copy

import torch
from torch import Tensor
from torch.distributions import Categorical

from acclimate.bench.methods.bn_adapt import BnAdapt, EpisodeNorm
from acclimate.evaluation.scenarios import EPISODE


class Tent(BnAdapt):
    """One step on each batch, taken before its answers: else a lone batch would gain nothing."""

    test_rate: float = 1e-3
    test_rates = (1e-3, 1e-2, 5e-2)  # an episode is a single step, so it may need a long one

    def answer(self, stream: Tensor) -> Tensor:
        model = copy.deepcopy(self.model).requires_grad_(False)
        norms = [each for each in model.modules() if isinstance(each, EpisodeNorm)]
        affine = [weight for norm in norms for weight in norm.requires_grad_().parameters()]
        optimiser, logits = torch.optim.Adam(affine, self.test_rate), []
        for batch in stream.split(EPISODE):
            with torch.enable_grad():
                optimiser.zero_grad()
                Categorical(logits=model(batch)).entropy().mean().backward()
            optimiser.step()
            logits.append(model(batch))
        return torch.cat(logits)
