"""Maximum mean discrepancy (Li et al. 2018): features that are spread alike in every stream."""

import torch
from torch import Tensor
from torch.nn import functional

from acclimate.bench.methods.base import EPISODIC, by_episode
from acclimate.bench.methods.erm import Erm
from acclimate.training.episodes import Episodes

WEIGHT = 1
GAMMAS = (0.001, 0.01, 0.1, 1, 10, 100, 1000)


class Mmd(Erm):
    batches = EPISODIC

    def loss(self, episodes: Episodes) -> Tensor:
        features = self.features(episodes.x)
        task = functional.cross_entropy(self.classify(features), episodes.labels)
        return task + WEIGHT * discrepancy(by_episode(features))


def discrepancy(features: Tensor) -> Tensor:
    """The squared MMD of E x L x D features, averaged over the pairs of episodes."""
    episodes, length, _ = features.shape
    flat = features.flatten(0, 1)
    products = flat @ flat.T
    distances = (products.diag()[:, None] + products.diag() - 2 * products).clamp(min=0)
    kernel = torch.stack([(-gamma * distances).exp() for gamma in GAMMAS]).sum(0)
    means = kernel.view(episodes, length, episodes, length).mean((1, 3))
    squared = means.diag()[:, None] + means.diag() - 2 * means
    return squared.sum() / max(episodes * (episodes - 1), 1)
