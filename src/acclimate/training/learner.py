"""The method as the trainer and the evaluator see it: a loss, and answers for episodes."""

import math
from functools import partial
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from acclimate.nn import FastNetworks, Recurrence
from acclimate.nn.step import entropy
from acclimate.nn.unrolled import Unrolled
from acclimate.training.episodes import JUNK, Episodes


class Learner(nn.Module):
    """A recurrence with its T dropout masks frozen, so that an answer never depends on chance."""

    looks_ahead = False
    usual_bits: Tensor

    def __init__(self, recurrence: Recurrence) -> None:
        super().__init__()
        self.recurrence = recurrence
        networks = recurrence.networks
        self.masks = nn.ParameterList(networks.draw_masks(networks.passes)).requires_grad_(False)
        self.register_buffer("usual_bits", torch.zeros(()))

    def forward(self, state: Tensor, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.recurrence.step(state, x, list(self.masks))

    @torch.no_grad()
    def predict_episodes(self, x: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        self.eval()
        state = self.usual_bits.new_zeros(len(x), self.recurrence.state_size)
        answers = []
        for k in range(x.shape[1]):
            *answer, state = self(state, torch.tensor(x[:, k], device=state.device))
            answers.append(answer)
        probabilities, weights = (torch.stack(each, 1) for each in zip(*answers, strict=True))
        return probabilities.cpu().numpy(), weights.cpu().numpy()

    def loss(self, episodes: Episodes) -> Tensor:
        recurrence, networks = self.recurrence, self.recurrence.networks
        unrolled = Unrolled(recurrence, episodes.fresh)
        junk = episodes.labels == JUNK
        cue = networks.glance(episodes.x)
        if recurrence.method != "uncertainty":
            weights = recurrence.weigh(cue.new_zeros(len(cue)))
            features, contexts = unrolled.encode(episodes.x, cue, weights)
        elif isinstance(networks, FastNetworks):
            # The encoder runs once, steered by guessed weights; the head reads measured ones.
            guess = torch.where(junk, math.log2(networks.output.out_features), self.usual_bits)
            guess = recurrence.weigh(guess).detach()
            features, contexts = unrolled.encode(episodes.x, cue, guess)
            with torch.no_grad():
                logits = unrolled.classify(features, contexts, guess, list(self.masks))
                bits = entropy(logits.softmax(-1).mean(0))
                self.usual_bits.lerp_((bits * ~junk).mean(), 0.1)
            weights = recurrence.weigh(bits)
        else:
            weights = recurrence.weigh(self._sequential_bits(episodes, cue))
            features, contexts = unrolled.encode(episodes.x, cue, weights)
        logits = unrolled.classify(features, contexts, weights, networks.draw_masks(1, len(cue)))[0]

        # Junk is taught a uniform answer, which is what gives it a small weight.
        log_probabilities = logits.log_softmax(1)
        own_class = log_probabilities.gather(1, episodes.labels.clamp(min=0)[:, None])[:, 0]
        loss = -torch.where(junk, log_probabilities.mean(1), own_class).mean()
        sums_of = partial(unrolled.sums, weights=weights.detach())
        return loss + networks.guidance(cue, features, episodes.labels, episodes.streams, sums_of)

    @torch.no_grad()
    def _sequential_bits(self, episodes: Episodes, cue: Tensor) -> Tensor:
        """Each sample's entropy, from `step` with new masks and frozen batch norm."""
        recurrence, networks = self.recurrence, self.recurrence.networks
        rows, length = episodes.fresh.shape
        bits = cue.new_zeros(rows, length)
        x, cue = episodes.x.unflatten(0, (rows, length)), cue.unflatten(0, (rows, length))
        state = cue.new_zeros(rows, recurrence.state_size)
        self.eval()
        for k in range(length):
            state = state * ~episodes.fresh[:, k, None]
            masks = networks.draw_masks(networks.passes, rows)
            _, weight, state = recurrence.step(state, x[:, k], masks, cue[:, k])
            bits[:, k] = -weight.clamp(min=1e-30).log() / recurrence.log_beta.exp()
        self.train()
        return bits.flatten()
