"""ARM-BN (Zhang et al. 2021): batch-norm adaptation, which the model also meets in training."""

from torch import nn

from acclimate.bench.methods.base import EPISODIC, Run, swap
from acclimate.bench.methods.bn_adapt import EpisodeNorm
from acclimate.bench.methods.erm import Erm


class ArmBn(Erm):
    looks_ahead = True
    batches = EPISODIC

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        swap(self, nn.BatchNorm2d, EpisodeNorm)
