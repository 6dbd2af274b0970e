"""Whole episodes at once. Given the same weights, this equals `Recurrence.step` in a loop."""

import torch
from torch import Tensor

from acclimate.method.networks import Features, Masks
from acclimate.method.step import Recurrence


class Unrolled:
    """E rows of L samples. `fresh`, E x L, marks the samples before which the state is reset."""

    def __init__(self, recurrence: Recurrence, fresh: Tensor) -> None:
        self.networks = recurrence.networks
        position = torch.arange(fresh.shape[1], device=fresh.device)
        age = position[:, None] - position - (0 if recurrence.includes_current else 1)
        resets = fresh.cumsum(1)
        remembered = (age >= 0) & (resets[:, :, None] == resets[:, None])  # E x L x L
        share = self.networks.decays ** age.clamp(min=0)[:, None]  # L x J x L
        self._shares = (share * remembered[:, :, None]).flatten(1, 2)
        self._shape = fresh.shape

    def sums(self, contexts: Tensor, weights: Tensor) -> Tensor:
        """The sums that each of the N = E L samples reads, N x J x W."""
        terms = (weights[:, None] * contexts).unflatten(0, self._shape)
        return (self._shares @ terms).view(len(contexts), -1, contexts.shape[1])

    def encode(self, x: Tensor, cue: Tensor, weights: Tensor) -> tuple[Features, Tensor]:
        return self.networks.encode(x, cue, self.sums(cue, weights))

    def classify(
        self, features: Features, contexts: Tensor, weights: Tensor, masks: Masks
    ) -> Tensor:
        return self.networks.classify(features, self.sums(contexts, weights), masks)
