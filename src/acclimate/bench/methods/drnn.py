"""Distributionally robust networks (Sagawa et al. 2020): streams with high loss gain weight."""

import torch
from torch import Tensor
from torch.nn import functional

from acclimate.bench.methods.base import Run
from acclimate.bench.methods.erm import Uw
from acclimate.training.episodes import Episodes

STEP_SIZE = 0.01


class Drnn(Uw):
    log_weights: Tensor

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.register_buffer("log_weights", torch.zeros(len(run.samples.sizes)))

    def loss(self, episodes: Episodes) -> Tensor:
        losses = functional.cross_entropy(self(episodes.x), episodes.labels, reduction="none")
        members = functional.one_hot(episodes.streams, len(self.log_weights)).float()
        by_stream = losses @ members / members.sum(0).clamp(min=1)
        self.log_weights += STEP_SIZE * by_stream.detach()
        return self.log_weights.softmax(0) @ by_stream
