"""What the fast networks ask of an encoder."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from acclimate.nn.outliers import OutlierWeight


class Encoder(nn.Module, ABC):
    """From a normalised batch to N x `outputs`."""

    outputs: int

    def __init__(self, outlier_weight: OutlierWeight | None = None) -> None:
        super().__init__()
        self.outlier_weight = outlier_weight  # pixels need none

    def normalise(self, x: Tensor) -> Tensor:
        return x

    @abstractmethod
    def forward(self, x: Tensor) -> Tensor: ...


class InputTransform(nn.Module, ABC):
    """Undoes what a stream does to its samples, as far as its `controls` say."""

    controls: int
    slow_controls = 0  # how many of the first see the sample only through the gate
    means = 0  # how many running means it reads

    def statistics(self, x: Tensor) -> Tensor:
        """N x `means` plain measurements of each sample, whose running means `forward` gets."""
        raise NotImplementedError

    @abstractmethod
    def forward(self, x: Tensor, controls: Tensor, running_means: Tensor) -> Tensor: ...


class AdaptableEncoder(Encoder):
    """An encoder whose input the context may correct."""

    context_outputs = 128

    @abstractmethod
    def context_network(self) -> nn.Module:
        """A new small network, from the uncorrected input to N x `context_outputs`."""

    @abstractmethod
    def input_transform(self) -> InputTransform: ...
