"""T3A (Iwasawa and Matsuo 2021): ERM's last layer becomes prototypes that the stream moves."""

import torch
from torch import Tensor
from torch.nn import functional

from acclimate.bench.methods.base import Rival
from acclimate.bench.methods.erm import Erm
from acclimate.nn.step import entropy

SUPPORTS = 20  # kept for each class: those of least entropy


class T3a(Rival):
    def __init__(self, trained: Erm) -> None:
        super().__init__()
        self.model = trained

    def forward(self, x: Tensor) -> Tensor:
        return self.model.features(x)

    def answer(self, stream: Tensor) -> Tensor:
        features, output = super().answer(stream), self.model.output
        supports = features.new_zeros(output.out_features, SUPPORTS, output.in_features)
        doubts = features.new_full(supports.shape[:2], torch.inf)
        supports[:, 0] = functional.normalize(output.weight)
        doubts[:, 0] = entropy(output(output.weight).softmax(1))
        prototypes = supports[:, 0].clone()

        guesses, logits = output(features).softmax(1), []
        for feature, guess, doubt in zip(
            features, guesses.argmax(1), entropy(guesses), strict=True
        ):
            worst = doubts[guess].argmax()
            if doubt < doubts[guess, worst]:
                supports[guess, worst] = functional.normalize(feature, dim=0)
                doubts[guess, worst] = doubt
                prototypes[guess] = functional.normalize(supports[guess].sum(0), dim=0)
            logits.append(prototypes @ feature)
        return torch.stack(logits)
