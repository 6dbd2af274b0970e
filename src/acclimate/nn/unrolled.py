"""Whole episodes at once. Given the same weights, this equals `Recurrence.step` in a loop."""

from torch import Tensor
from torch.nn import functional

from acclimate.nn.networks import Encoded, Masks, Networks


class Unrolled:
    """E rows of L samples. `fresh`, E x L, marks the samples before which the state is reset."""

    def __init__(self, networks: Networks, fresh: Tensor, includes_current: bool = False) -> None:
        self.networks = networks
        self._includes_current = includes_current
        resets = fresh.cumsum(1)
        same = resets[:, :, None] == resets[:, None]
        self._remembered = same.tril(0 if includes_current else -1)  # E x L x L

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

    def by_stream(self, streams: Tensor, weights: Tensor) -> Tensor:
        """The weight in each sample's sums from each of the batch's S streams, N x J x S."""
        members = functional.one_hot(streams.unique(return_inverse=True)[1]).float()
        return self.sums(members, weights.detach())

    def encode(self, x: Tensor, input_context: Tensor, weights: Tensor) -> Encoded:
        return self.networks.encode(x, input_context, self.sums(input_context, weights))

    def classify(self, encoded: Encoded, weights: Tensor, masks: Masks) -> Tensor:
        return self.networks.classify(encoded, self.sums(encoded.context, weights), masks)
