"""For rivals with a context: the default's encoder, warp and head, under their own aggregation."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional

from acclimate.bench.methods.base import EPISODIC, Rival, Run, swap
from acclimate.nn import FastNetworks, Networks
from acclimate.nn.gate import SIGNALS, ContextGate, Gated
from acclimate.nn.networks import Encoded
from acclimate.training.episodes import Episodes

# Given the size of a context vector, makes a module from (own vector, one sum) to the context.
Reader = Callable[[int], nn.Module]


def shared_networks(run: Run, reader: Reader) -> FastNetworks:
    """The default networks with one sum that never decays, read by `reader` and not by a gate."""
    networks = FastNetworks(run.body(), run.classes, decays=(1.0,))
    swap(networks, ContextGate, lambda gate: _Ungated(reader(gate.size)))
    return networks


class _Ungated(nn.Module):
    """Stands in for a `ContextGate`, with zeros for its signals."""

    def __init__(self, reader: nn.Module) -> None:
        super().__init__()
        self.reader = reader

    def forward(self, own: Tensor, sums: Tensor, *_: object) -> Gated:
        return Gated(self.reader(own, sums[:, 0]), own.new_zeros(len(own), SIGNALS), own)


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
        logits, encoded = self._pass(episodes.x)
        auxiliary = self.networks.auxiliary_loss(encoded, episodes.labels, episodes.streams)
        return functional.cross_entropy(logits, episodes.labels) + auxiliary

    def _pass(self, x: Tensor) -> tuple[Tensor, Encoded]:
        input_context = self.networks.input_context(x)
        encoded = self.networks.encode(x, input_context, self.pool(input_context)[:, None])
        return self.classify(encoded, self.pool(encoded.context)), encoded

    def classify(self, encoded: Encoded, contexts: Tensor) -> Tensor:
        """One pass, with dropout only in training."""
        networks = self.networks
        if self.training:
            masks = networks.draw_masks(1, len(contexts))
        else:
            masks = [contexts.new_ones(1, 1, *shape) for shape in networks.dropout_shapes]
        return networks.classify(encoded, contexts[:, None], masks)[0]
