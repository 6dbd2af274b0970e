"""The step of the default model: context, predictors, their blend, and the class memory."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from acclimate.adapters.context import Context
from acclimate.adapters.memory import ClassMemory, Evidence
from acclimate.adapters.predictors import CANDIDATES
from acclimate.nn import Step

LEAST_LOG_PROBABILITY = -10.0  # so that no predictor has a veto
ENOUGH_LABELS = 5  # from which the class memory has its full strength with labels


class Predictors(nn.Module):
    """From a context's inputs to each predictor's log-probabilities, N x P x K."""

    def __init__(self, fitted: Mapping[str, nn.Module], context: Context, classes: int) -> None:
        super().__init__()
        self.members, self.classes = nn.ModuleDict(fitted), classes
        self.columns = [context.views[CANDIDATES[name].view] for name in fitted]

    def forward(self, inputs: Tensor) -> Tensor:
        members = zip(self.members.values(), self.columns, strict=True)
        logits = torch.cat([member(inputs[:, columns]) for member, columns in members], dim=1)
        return _floored(logits.reshape(-1, len(self.members), self.classes))


class Correction(NamedTuple):
    """The network that reads the class memory, and how far it counts without and with labels."""

    reader: nn.Module
    strengths: tuple[float, float]


class Blend(nn.Module):
    """`weights` is 2 x P: each predictor's in the blend, and in its static part."""

    learns = True

    def __init__(
        self,
        context: Context,
        predictors: Predictors,
        weights: Tensor,
        memory: ClassMemory,
        correction: Correction,
    ) -> None:
        super().__init__()
        self.context, self.predictors, self.memory = context, predictors, memory
        self.weights = nn.Buffer(weights)
        self.reader, self.strengths = correction
        self.state_size = context.state_size + memory.state_size
        self.class_numbers = nn.Buffer(torch.arange(memory.classes))

    def forward(self, state: Tensor, x: Tensor, label: Tensor, adapt: Tensor) -> Step:
        """`label` is -1 where there is none. Where `adapt` is 0, only the label is learned."""
        past, sums = state.split([self.context.state_size, self.memory.state_size], dim=1)
        seen = self.context(past, x)
        answers = blended(self.weights, self.predictors(seen.inputs))

        one_hot, adapt = (label[:, None] == self.class_numbers).float(), adapt[:, None]
        point = self.memory.project(seen.embedding)
        evidence = self.memory(sums, point, answers, one_hot, adapt * seen.usable)
        alone, with_labels = self.strengths
        strength = alone + (with_labels - alone) * labelled_share(evidence)
        logits = answers[:, 0] + strength * self.reader(evidence.by_class).flatten(1)

        state = torch.cat([torch.where(adapt > 0, seen.state, past), evidence.state], dim=1)
        weight = (evidence.weight * seen.usable).flatten()
        return Step(logits.softmax(1), weight, state, seen.embedding)


def blended(weights: Tensor, answers: Tensor) -> Tensor:
    return _floored(weights @ answers)


def labelled_share(evidence: Evidence) -> Tensor:
    return (evidence.labels_seen / ENOUGH_LABELS).clamp(max=1)


def _floored(logits: Tensor) -> Tensor:
    return logits.log_softmax(2).clamp(min=LEAST_LOG_PROBABILITY)
