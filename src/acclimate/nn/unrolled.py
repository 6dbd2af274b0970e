"""Whole episodes at once. Given the same weights, this equals `Recurrence.step` in a loop."""

from torch import Tensor

from acclimate.nn.networks import Features, Masks
from acclimate.nn.step import Recurrence


class Unrolled:
    """E rows of L samples. `fresh`, E x L, marks the samples before which the state is reset."""

    def __init__(self, recurrence: Recurrence, fresh: Tensor) -> None:
        self.networks = recurrence.networks
        self._includes_current = recurrence.includes_current
        resets = fresh.cumsum(1)
        same = resets[:, :, None] == resets[:, None]
        self._remembered = same.tril(0 if self._includes_current else -1)  # E x L x L

    def sums(self, contexts: Tensor, weights: Tensor) -> Tensor:
        """The sums that each of the N = E L samples reads, N x J x W."""
        u = weights.view(len(self._remembered), -1)
        added = u.cumsum(1)  # a term's age is the weight that was added after it
        read = added if self._includes_current else added - u
        age = (read[:, :, None] - added[:, None]) * self._remembered
        survives = (self.networks.decays.log() * age[:, :, None]).exp()  # E x L x J x L
        shares = survives * (self._remembered * u[:, None])[:, :, None]
        sums = shares.flatten(1, 2) @ contexts.unflatten(0, u.shape)
        return sums.view(len(contexts), -1, contexts.shape[1])

    def encode(self, x: Tensor, cue: Tensor, weights: Tensor) -> tuple[Features, Tensor]:
        return self.networks.encode(x, cue, self.sums(cue, weights))

    def classify(
        self, features: Features, contexts: Tensor, weights: Tensor, masks: Masks
    ) -> Tensor:
        return self.networks.classify(features, self.sums(contexts, weights), masks)
