"""The paper's section 3 as written: a plain sum, the entropy weight, and answers from c(k)."""

from dataclasses import replace
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from acclimate.bench.methods.base import EPISODIC, Rival, Run
from acclimate.bench.methods.context import shared_networks
from acclimate.nn import Networks, PaperNetworks
from acclimate.nn.step import entropy
from acclimate.nn.unrolled import Unrolled
from acclimate.training.episodes import Episodes
from acclimate.training.network import StreamNetwork


class Section3(Rival):
    batches = EPISODIC

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.sequential = run.recipe.preset == "paper"
        networks: Networks
        if self.sequential:
            widths = run.recipe.context_channels, run.recipe.filters
            networks = PaperNetworks(run.samples.x.shape[1:], run.classes, *widths)
        else:
            networks = shared_networks(run, _LayerNormed)
        self.network = StreamNetwork(networks, "uncertainty", includes_current=True)

    def predict_episodes(self, x: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        return self.network.predict_episodes(x)

    def loss(self, episodes: Episodes) -> Tensor:
        if self.sequential:
            return self.network.loss(episodes)
        networks, x = self.network.networks, episodes.x
        # As in `step`, one pass reads c(k-1) and another c(k). The first takes the past's weights
        # to be 1, which is what lets an episode run in parallel.
        before = Unrolled(networks, episodes.fresh)
        after = Unrolled(networks, episodes.fresh, includes_current=True)
        input_context, ones = networks.input_context(x), torch.ones(len(x), device=x.device)
        first = before.encode(x, input_context, ones)
        with torch.no_grad():
            logits = before.classify(first, ones, list(self.network.masks))
        weights = self.network.weigh(entropy(logits.softmax(-1).mean(0)))
        second = replace(after.encode(x, input_context, weights), context=first.context)
        logits = after.classify(second, weights, networks.draw_masks(1, len(x)))
        auxiliary = networks.auxiliary_loss(second, episodes.labels, episodes.streams)
        return functional.cross_entropy(logits[0], episodes.labels) + auxiliary


class _LayerNormed(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        # Layer norm has a huge gradient at zero, and the first sample's pass would meet it.
        self.initial_context = nn.Parameter(0.1 * torch.randn(size))

    def forward(self, own: Tensor, total: Tensor) -> Tensor:
        return functional.layer_norm(self.initial_context + total, total.shape[1:])
