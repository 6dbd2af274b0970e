"""What `fit` may put around any step."""

from typing import Any

import torch
from torch import Tensor, nn

from acclimate.nn import Step
from acclimate.nn.health import Monitor


class Balanced(nn.Module):
    """Answers as if all classes were equally common. The state is as without it."""

    def __init__(self, inner: Any, class_shares: Tensor) -> None:
        super().__init__()
        self.inner, self.factors = inner, nn.Buffer(1 / class_shares)
        self.state_size, self.learns = inner.state_size, getattr(inner, "learns", False)

    def forward(self, *inputs: Tensor) -> Step:
        step = self.inner(*inputs)
        odds = step.probabilities * self.factors
        return step._replace(probabilities=odds / odds.sum(1, keepdim=True))


class Monitored(nn.Module):
    """Keeps a stream's health at the start of its state."""

    learns = True

    def __init__(self, inner: Any, monitor: Monitor, classes: int) -> None:
        super().__init__()
        self.inner, self.monitor = inner, monitor
        self.sizes = [monitor.state_size, inner.state_size]
        self.state_size = monitor.state_size + inner.state_size
        self.class_numbers = nn.Buffer(torch.arange(classes))

    def forward(self, state: Tensor, x: Tensor, label: Tensor, adapt: Tensor) -> Step:
        health, rest = state.split(self.sizes, dim=1)
        step = self.inner(rest, x, label, adapt)
        one_hot = (label[:, None] == self.class_numbers).float()
        health = self.monitor(health, x, step.probabilities, one_hot, adapt[:, None])
        return step._replace(state=torch.cat([health, step.state], dim=1))
