"""What predictors read: a sample, how it differs from its stream's past, and networks' answers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from acclimate.adapters.features import Features

# For each running mean: the least share that a new sample gets, and the samples that it starts as.
SLOW, FAST = (0.005, 4.0), (0.3, 0.0)


class Observation(NamedTuple):
    inputs: Tensor  # N x I; `Context.views` names ranges of its columns
    embedding: Tensor  # N x E, for the class memory
    usable: Tensor  # N x 1
    state: Tensor


class RunningMeans(nn.Module):
    """The state is a count and the means. A timed stream also gets a mean of its recent past."""

    def __init__(self, width: int, timed: bool) -> None:
        super().__init__()
        rates, priors = zip(*([SLOW, FAST] if timed else [SLOW]), strict=True)
        self.shape = len(rates), width
        self.state_size = 1 + len(rates) * width
        self.least_rate = nn.Buffer(torch.tensor(rates)[:, None])
        self.prior = nn.Buffer(torch.tensor(priors)[:, None] + 1)

    def forward(
        self, state: Tensor, numbers: Tensor, present: Tensor | None, weight: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The differences from the means so far, 0 for a missing number, and the new state."""
        count, means = state.split([1, self.state_size - 1], dim=1)
        means = means.reshape(-1, *self.shape)
        differences = numbers[:, None] - means
        differences = differences if present is None else differences * present[:, None]
        rate = (1 / (count[:, None] + self.prior)).maximum(self.least_rate) * weight[:, None]
        means = means + rate * differences
        return differences.flatten(1), torch.cat([count + weight, means.flatten(1)], dim=1)


class Context(nn.Module):
    """Images have no `features`, and their class memory reads the first network's."""

    def __init__(
        self, features: Features | None, timed: bool, networks: Mapping[str, Any], classes: int
    ) -> None:
        super().__init__()
        self.features, self.networks = features, nn.ModuleDict(networks)
        self.sizes = [network.state_size for network in networks.values()]
        self.views: dict[str, slice] = {}
        end = 0
        if features is not None:
            self.means = RunningMeans(features.numbers, timed)
            self.sizes.insert(0, self.means.state_size)
            start = self.means.state_size - 1
            end = start + features.indicators + features.numbers
            self.views["centred"] = slice(0, start + features.indicators)
            self.views["sample"], self.views["both"] = slice(start, end), slice(0, end)
        for name in ["scores"] * bool(features and features.scores) + list(networks):
            self.views[name], end = slice(end, end + classes), end + classes
        self.state_size = sum(self.sizes)

    def forward(self, state: Tensor, x: Tensor) -> Observation:
        states = list(state.split(self.sizes, dim=1)) if len(self.sizes) > 1 else [state]
        networks = zip(self.networks.values(), states[self.features is not None :], strict=True)
        steps = [network(own.contiguous(), x) for network, own in networks]
        answers = [step.probabilities.clamp(min=1e-30).log() for step in steps]
        new_states = [step.state for step in steps]
        if self.features is None:
            usable = torch.ones_like(steps[0].weight)[:, None]
            return Observation(_joined(answers), steps[0].features, usable, _joined(new_states))

        numbers, present, indicators, usable = self.features(x)
        differences, means = self.means(states[0], numbers, present, usable)
        scores = [x[:, -self.features.scores :]] if self.features.scores else []
        inputs = _joined([differences, *indicators, numbers, *scores, *answers])
        if present is not None:  # a missing number counts as its stream's mean
            numbers = numbers + (1 - present) * states[0][:, 1 : 1 + self.features.numbers]
        embedding = _joined([*indicators, numbers])
        return Observation(inputs, embedding, usable, _joined([means, *new_states]))


def _joined(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]
