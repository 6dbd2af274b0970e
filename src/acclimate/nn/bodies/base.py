"""What the fast networks ask of a body."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class Body(nn.Module, ABC):
    """An encoder: a normalised batch to N x `outputs`."""

    outputs: int

    def normalise(self, x: Tensor) -> Tensor:
        return x

    @abstractmethod
    def forward(self, x: Tensor) -> Tensor: ...


class Corrector(nn.Module, ABC):
    """Undoes what a stream does to its samples, as far as its `controls` say."""

    controls: int
    steady_controls = 0  # how many of the first see the sample only through the gate
    levels = 0

    def level(self, x: Tensor) -> Tensor:
        """N x `levels` plain measurements of each sample, whose running means `forward` gets."""
        raise NotImplementedError

    @abstractmethod
    def forward(self, x: Tensor, controls: Tensor, levels: Tensor) -> Tensor: ...


class Tame(nn.Module):
    """Zeroes wild values. One of them, such as a sensor's -9999, would drag a running mean."""

    limits: Tensor

    def __init__(self, examples: Tensor) -> None:
        super().__init__()
        self.register_buffer("limits", 3 * examples.abs().amax(0))

    def forward(self, x: Tensor) -> Tensor:
        return x * (x.abs() <= self.limits)


class SteeredBody(Body):
    """A body whose input the context may correct."""

    scout_outputs = 128

    @abstractmethod
    def scout(self) -> nn.Module:
        """A new small network, from the uncorrected input to N x `scout_outputs`."""

    @abstractmethod
    def corrector(self) -> Corrector: ...
