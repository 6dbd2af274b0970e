"""Batch-norm adaptation (Schneider et al. 2020): ERM's model with the test batch's statistics."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.bench.methods.base import EPISODIC, Rival, Run, by_episode, swap
from acclimate.bench.methods.erm import Erm


class EpisodeNorm(nn.Module):
    """Batch norm by each episode's own statistics, in training and at test time.

    It stands in after convolutions only. After a dense layer, a short episode has too few values.
    """

    def __init__(self, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        self.weight, self.bias = norm.weight, norm.bias

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat(
            [
                functional.batch_norm(episode, None, None, self.weight, self.bias, training=True)
                for episode in by_episode(maps)
            ]
        )


class BnAdapt(Rival):
    looks_ahead = True

    def __init__(self, trained: Erm) -> None:
        super().__init__()
        self.model = copy.deepcopy(trained)
        swap(self.model, nn.BatchNorm2d, EpisodeNorm)

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)


class ArmBn(Erm):
    """ARM-BN (Zhang et al. 2021): the model also meets that adaptation in training."""

    looks_ahead = True
    batches = EPISODIC

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        swap(self, nn.BatchNorm2d, EpisodeNorm)
