"""The networks that `Trainer.fit` gives: each has a step, a loss, and answers for episodes."""

import math
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from acclimate.data.samples import Samples
from acclimate.model.episodes import step_through
from acclimate.nn import FastNetworks, Networks, Recurrence, Step
from acclimate.nn.normaliser import RunningNormaliser, moments
from acclimate.nn.step import entropy
from acclimate.nn.unrolled import Unrolled
from acclimate.training.episodes import OUTLIER, Episodes

SURVEYED = 256  # samples of each stream, for its moments


class StreamNetwork(Recurrence):
    looks_ahead = False
    usual_bits: Tensor
    record: dict[str, Any]  # how it was trained, for the manifest

    def __init__(self, networks: Networks, method: str, includes_current: bool = False) -> None:
        super().__init__(networks, method, includes_current)
        self.register_buffer("usual_bits", torch.zeros(()))

    @torch.no_grad()
    def predict_episodes(self, x: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        def step(*arrays: NDArray[Any]) -> list[NDArray[Any]]:
            *answer, _ = self(*(torch.tensor(a, device=self.log_beta.device) for a in arrays))
            return [each.cpu().numpy() for each in answer]

        self.eval()
        return step_through(SimpleNamespace(state_size=self.state_size, step=step), x)

    def loss(self, episodes: Episodes) -> Tensor:
        networks, x, outlier = self.networks, episodes.x, episodes.labels == OUTLIER
        unrolled = Unrolled(networks, episodes.fresh, self.includes_current)
        input_context, reliability = networks.input_context(x), networks.reliability(x)
        if self.method != "uncertainty":
            weights = self.weigh(input_context.new_zeros(len(x))) * reliability
            encoded = unrolled.encode(x, input_context, weights)
        elif isinstance(networks, FastNetworks):
            # The encoder runs once, adapted under guessed weights; the head reads measured ones.
            guess = torch.where(outlier, math.log2(networks.output.out_features), self.usual_bits)
            guess = self.weigh(guess).detach() * reliability
            encoded = unrolled.encode(x, input_context, guess)
            with torch.no_grad():
                logits = unrolled.classify(encoded, guess, list(self.masks))
                bits = entropy(logits.softmax(-1).mean(0))
                self.usual_bits.lerp_((bits * ~outlier).mean(), 0.1)
            weights = self.weigh(bits) * reliability
        else:
            weights = self.weigh(self._sequential_bits(episodes, input_context))
            encoded = unrolled.encode(x, input_context, weights)
        logits = unrolled.classify(encoded, weights, networks.draw_masks(1, len(x)))[0]

        # An outlier is taught a uniform answer, which is what gives it a small weight.
        log_probabilities = logits.log_softmax(1)
        own_class = log_probabilities.gather(1, episodes.labels.clamp(min=0)[:, None])[:, 0]
        loss = -torch.where(outlier, log_probabilities.mean(1), own_class).mean()
        past = unrolled.by_stream(episodes.streams, weights)
        return loss + networks.auxiliary_loss(encoded, episodes.labels, episodes.streams, past)

    @torch.no_grad()
    def _sequential_bits(self, episodes: Episodes, input_context: Tensor) -> Tensor:
        """Each sample's entropy, from `step` with new masks and frozen batch norm."""
        rows, length = episodes.fresh.shape
        x, contexts = (each.unflatten(0, (rows, length)) for each in (episodes.x, input_context))
        bits, state = contexts.new_zeros(rows, length), contexts.new_zeros(rows, self.state_size)
        self.eval()
        for k in range(length):
            state = state * ~episodes.fresh[:, k, None]
            masks = self.networks.draw_masks(self.networks.passes, rows)
            _, weight, state, _ = self.step(state, x[:, k], contexts[:, k], masks)
            bits[:, k] = -weight.clamp(min=1e-30).log() / self.log_beta.exp()
        self.train()
        return bits.flatten()


class NormalisedNetwork(StreamNetwork):
    """A static network behind its stream's running mean and spread."""

    def __init__(self, networks: Networks, samples: Samples) -> None:
        super().__init__(networks, "static")
        rng = np.random.default_rng(0)
        surveys = (rng.permutation(rows)[:SURVEYED] for rows in samples.rows_by_stream.values())
        self._by_stream = torch.stack(
            [moments(torch.tensor(samples.x[rows, : samples.numeric])).mean(0) for rows in surveys]
        )
        self.normaliser = RunningNormaliser(self._by_stream.mean(0))
        self._sums_size, self.state_size = self.state_size, self.normaliser.state_size

    def forward(self, state: Tensor, x: Tensor) -> Step:
        weight = torch.ones_like(state[:, 0]) * self.networks.reliability(x)
        x, state = self.normaliser(state, x, weight)
        static = super().forward(state.new_zeros(x.shape[0], self._sums_size), x)
        return static._replace(weight=weight, state=state)

    def normalise(self, episodes: Episodes) -> Episodes:
        """For training, where each stream's moments are known in full."""
        known = self._by_stream.to(episodes.x.device)[episodes.streams]
        return replace(episodes, x=self.normaliser.scale(episodes.x, known))
