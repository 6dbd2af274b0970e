"""Domain-adversarial training (Ganin and Lempitsky 2015): features that hide their stream."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.bench.methods.base import Run
from acclimate.bench.methods.erm import Erm
from acclimate.training.episodes import Episodes

WEIGHT, HIDDEN = 0.01, 256


class Dann(Erm):
    """Steps alternate between the discriminator and the encoder that tries to fool it."""

    steps: Tensor

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.discriminator = nn.Sequential(
            *(nn.Linear(self.width, HIDDEN), nn.ReLU()),
            *(nn.Linear(HIDDEN, HIDDEN), nn.ReLU()),
            nn.Linear(HIDDEN, len(run.samples.sizes)),
        )
        self.register_buffer("steps", torch.tensor(0))
        # The fast preset gives every classifier the same number of updates.
        self.classifier_rests = run.recipe.preset == "paper"

    def loss(self, episodes: Episodes) -> Tensor:
        self.steps += 1
        features = self.features(episodes.x)
        task = functional.cross_entropy(self.classify(features), episodes.labels)
        if self.steps % 2:
            guesses = self.discriminator(features.detach())
            detection = functional.cross_entropy(guesses, episodes.streams)
            return detection if self.classifier_rests else detection + task
        frozen = {name: each.detach() for name, each in self.discriminator.named_parameters()}
        guesses = torch.func.functional_call(self.discriminator, frozen, features)
        return task - WEIGHT * functional.cross_entropy(guesses, episodes.streams)
