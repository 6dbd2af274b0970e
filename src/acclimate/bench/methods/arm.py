"""Adaptive risk minimisation (Zhang et al. 2021): the context is the mean of a batch's vectors."""

import torch
from torch import Tensor, nn

from acclimate.bench.methods.base import Rival, Run, by_episode
from acclimate.bench.methods.context import Contextual, shared_networks
from acclimate.evaluation.scenarios import EPISODE
from acclimate.nn import PaperNetworks
from acclimate.nn.networks import Encoded


class Arm(Contextual):
    looks_ahead = True

    def __init__(self, run: Run) -> None:
        paper = run.recipe.preset == "paper"
        super().__init__(_ArmNetworks(run) if paper else shared_networks(run, lambda _: _AsItIs()))

    def pool(self, vectors: Tensor) -> Tensor:
        episodes = by_episode(vectors)
        return episodes.mean(1, keepdim=True).expand_as(episodes).flatten(0, 1)


class ArmOnline(Rival):
    """The same trained model with the running mean, the current sample included."""

    def __init__(self, trained: Arm) -> None:
        super().__init__()
        self.model = trained

    def answer(self, stream: Tensor) -> Tensor:
        networks, logits = self.model.networks, []
        input_means, means = _RunningMean(), _RunningMean()
        for x in stream.split(EPISODE):
            input_context = networks.input_context(x)
            encoded = networks.encode(x, input_context, input_means(input_context)[:, None])
            logits.append(self.model.classify(encoded, means(encoded.context)))
        return torch.cat(logits)


class _RunningMean:
    def __init__(self) -> None:
        self.total: Tensor | float = 0.0
        self.count = 0

    def __call__(self, vectors: Tensor) -> Tensor:
        """The mean so far, after each of the stream's next vectors."""
        totals = self.total + vectors.cumsum(0)
        counts = self.count + 1 + torch.arange(len(vectors), device=vectors.device)
        self.total, self.count = totals[-1], self.count + len(vectors)
        return totals / counts[:, None]


class _AsItIs(nn.Module):
    def forward(self, own: Tensor, mean: Tensor) -> Tensor:
        return mean


class _ArmNetworks(PaperNetworks):
    """The paper's networks without dropout, layer norm, c(0) or a temperature."""

    dropout = 0.0

    def __init__(self, run: Run) -> None:
        recipe = run.recipe
        shape = run.samples.x.shape[1:]
        super().__init__(shape, run.classes, recipe.context_channels, recipe.filters)
        self.initial_context.requires_grad_(False)
        self.log_temperature.requires_grad_(False)

    def encode(self, x: Tensor, input_context: Tensor, sums: Tensor) -> Encoded:
        joined = torch.cat([x / 255, sums.view(-1, *self.context_shape)], dim=1)
        return Encoded(self.predictor[0](joined), input_context)
