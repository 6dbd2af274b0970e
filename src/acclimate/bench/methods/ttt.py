"""Test-time training (Sun et al. 2020): the trunk goes on learning to tell quarter turns apart."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.bench.methods.base import Run
from acclimate.bench.methods.erm import Erm
from acclimate.errors import SettingError
from acclimate.evaluation.scenarios import EPISODE
from acclimate.training.episodes import Episodes

TURNS = 4
TEST_STEPS = 10


class Ttt(Erm):
    """At test time it makes one pass of SGD over each batch, in all four turns, then answers."""

    looks_ahead = True
    test_rate: float = 1e-3
    test_rates = (1e-3, 1e-4, 1e-2)

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        height, width = run.samples.x.shape[2:]
        if height != width:
            raise SettingError(f"ttt needs square images, and these are {width} x {height}")
        self.turn_head = nn.Sequential(
            nn.Linear(self.encoder.outputs, self.width), nn.ReLU(), nn.Linear(self.width, TURNS)
        )

    def loss(self, episodes: Episodes) -> Tensor:
        x = episodes.x
        turns = torch.randint(TURNS, (len(x),), device=x.device)
        turned = _all_turns(x)[turns, torch.arange(len(x))]
        upright, turned = self.trunk(torch.cat([x, turned])).chunk(2)
        task = functional.cross_entropy(self.classify(self.hidden(upright)), episodes.labels)
        return task + functional.cross_entropy(self.turn_head(turned), turns)

    def turn_loss(self, x: Tensor) -> Tensor:
        turns = torch.arange(TURNS, device=x.device).repeat_interleave(len(x))
        guesses = self.turn_head(self.trunk(_all_turns(x).flatten(0, 1)))
        return functional.cross_entropy(guesses, turns)

    def answer(self, stream: Tensor) -> Tensor:
        model, logits = copy.deepcopy(self), []
        optimiser = torch.optim.SGD(model.encoder.parameters(), self.test_rate)
        for batch in stream.split(EPISODE):
            for few in batch.chunk(TEST_STEPS):
                with torch.enable_grad():
                    model.zero_grad()
                    model.turn_loss(few).backward()
                optimiser.step()
            logits.append(model(batch))
        return torch.cat(logits)


def _all_turns(x: Tensor) -> Tensor:
    return torch.stack([x.rot90(turn, (2, 3)) for turn in range(TURNS)])
