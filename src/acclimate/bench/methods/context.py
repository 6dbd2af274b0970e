"""For rivals with a context: the default's encoder, warp and head, under their own aggregation."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.bench.methods.base import EPISODIC, Rival, swap
from acclimate.nn import FastNetworks, Networks
from acclimate.nn.networks import Features
from acclimate.nn.recall import Recall
from acclimate.training.episodes import Episodes
from acclimate.training.run import Run

# Given the size of a context vector, makes a module from (own vector, one sum) to the context.
Reader = Callable[[int], nn.Module]


def shared_networks(run: Run, reader: Reader) -> FastNetworks:
    """The default networks with one sum that never decays, read by `reader` and not by a gate."""
    networks = FastNetworks(run.body(), run.classes, decays=(1.0,))
    swap(networks, Recall, lambda recall: _Ungated(reader(recall.size), recall.outputs))
    return networks


class _Ungated(nn.Module):
    """Gives what a `Recall` gives, with zeros in the place of what its gate would say."""

    def __init__(self, reader: nn.Module, outputs: int) -> None:
        super().__init__()
        self.reader, self.outputs = reader, outputs

    def forward(self, own: Tensor, sums: Tensor, mass: Tensor, *advice: Tensor) -> Tensor:
        reading = torch.cat([self.reader(own, sums[:, 0]), own], dim=1)
        return functional.pad(reading, (0, self.outputs - reading.shape[1]))


class Contextual(Rival):
    """A rival whose context for each sample is some `pool` of its episode's context vectors."""

    batches = EPISODIC

    def __init__(self, networks: Networks) -> None:
        super().__init__()
        self.networks = networks

    def pool(self, vectors: Tensor) -> Tensor:
        return vectors

    def forward(self, x: Tensor) -> Tensor:
        return self._pass(x)[0]

    def loss(self, episodes: Episodes) -> Tensor:
        logits, cue, features = self._pass(episodes.x)
        guidance = self.networks.guidance(cue, features, episodes.labels, episodes.streams)
        return functional.cross_entropy(logits, episodes.labels) + guidance

    def _pass(self, x: Tensor) -> tuple[Tensor, Tensor, Features]:
        cue = self.networks.glance(x)
        features, vectors = self.networks.encode(x, cue, self.pool(cue)[:, None])
        return self.classify(features, self.pool(vectors)), cue, features

    def classify(self, features: Features, contexts: Tensor) -> Tensor:
        """One pass, with dropout only in training."""
        networks = self.networks
        if self.training:
            masks = networks.draw_masks(1, len(contexts))
        else:
            masks = [contexts.new_ones(1, 1, *shape) for shape in networks.dropout_shapes]
        return networks.classify(features, contexts[:, None], masks)[0]
