"""The paper's section 3 as written: a plain sum, the entropy weight, and answers from c(k)."""

from dataclasses import replace
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from acclimate.bench.methods.base import EPISODIC, Rival
from acclimate.bench.methods.context import shared_networks
from acclimate.nn import Recurrence
from acclimate.nn.step import entropy
from acclimate.nn.unrolled import Unrolled
from acclimate.training.episodes import Episodes
from acclimate.training.learner import Learner
from acclimate.training.run import Run


class Section3(Rival):
    batches = EPISODIC

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.sequential = run.recipe.preset == "paper"
        if self.sequential:
            run = replace(run, recipe=replace(run.recipe, includes_current=True))
            self.learner = run.learner("uncertainty")
        else:
            networks = shared_networks(run, _LayerNormed)
            self.learner = Learner(Recurrence(networks, "uncertainty", includes_current=True))

    def predict_episodes(self, x: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        self.eval()
        return self.learner.predict_episodes(x)

    def loss(self, episodes: Episodes) -> Tensor:
        if self.sequential:
            return self.learner.loss(episodes)
        recurrence = self.learner.recurrence
        networks, x = recurrence.networks, episodes.x
        # As in `step`, one pass reads c(k-1) and another c(k). The first takes the past's weights
        # to be 1, which is what lets an episode run in parallel.
        before = Unrolled(Recurrence(networks, "cumsum"), episodes.fresh)
        after = Unrolled(recurrence, episodes.fresh)
        cue, ones = networks.glance(x), torch.ones(len(x), device=x.device)
        features, contexts = before.encode(x, cue, ones)
        with torch.no_grad():
            logits = before.classify(features, contexts, ones, list(self.learner.masks))
        weights = recurrence.weigh(entropy(logits.softmax(-1).mean(0)))
        features, _ = after.encode(x, cue, weights)
        logits = after.classify(features, contexts, weights, networks.draw_masks(1, len(x)))
        guidance = networks.guidance(cue, features, episodes.labels, episodes.streams)
        return functional.cross_entropy(logits[0], episodes.labels) + guidance


class _LayerNormed(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        # Layer norm has a huge gradient at zero, and the first sample's pass would meet it.
        self.initial_context = nn.Parameter(0.1 * torch.randn(size))

    def forward(self, own: Tensor, total: Tensor) -> Tensor:
        return functional.layer_norm(self.initial_context + total, total.shape[1:])
