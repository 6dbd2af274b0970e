"""Sensor windows: a convolutional encoder behind a recalibration that the context sets."""

import torch
from torch import Tensor, nn

from acclimate.nn.encoders.base import AdaptableEncoder, InputTransform
from acclimate.nn.layers import Convolutional, convolution, dense, halving
from acclimate.nn.outliers import OutlierWeight

MOST_MEANS = 64  # keeps the state under 2 kB
LAST_LENGTH = 16


class WindowEncoder(AdaptableEncoder):
    outputs = 192

    def __init__(self, examples: Tensor) -> None:
        super().__init__(OutlierWeight(examples, torch.ones(examples.shape[1]), flagged=False))
        _, self.channels, self.length = examples.shape
        self.layers = Summary(self.channels, self.length, 64, self.outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)

    def context_network(self) -> nn.Module:
        return Summary(self.channels, self.length, 16, self.context_outputs)

    def input_transform(self) -> InputTransform:
        return Recalibrate(self.channels)


class Summary(nn.Module):
    """Convolutions pooled over time, beside each channel's mean and log spread."""

    def __init__(self, channels: int, length: int, width: int, outputs: int) -> None:
        super().__init__()
        layers = [_along_time(channels, width // 2, halving(length))]
        layers.append(_along_time(width // 2, width, halving((length + 1) // 2)))
        length //= 4
        while length > LAST_LENGTH:
            layers.append(_along_time(width, width, 2))
            length //= 2
        self.convolutions = Convolutional(*layers, _along_time(width, width, 1))
        self.mix = dense(width + 2 * channels, outputs)

    def forward(self, x: Tensor) -> Tensor:
        mean = x.mean(2, keepdim=True)
        log_spread = ((x - mean).square().mean(2) + 1e-4).log() / 4
        pooled = self.convolutions(x[:, :, None]).mean((2, 3))
        return self.mix(torch.cat([pooled, mean.flatten(1), log_spread], dim=1))


def _along_time(inputs: int, outputs: int, stride: int) -> nn.Module:
    # Two-dimensional with one row, since only those have channels-last kernels.
    return convolution(inputs, outputs, (1, 5), (1, stride), (0, 2))


class Recalibrate(InputTransform):
    """A gain and an offset for each channel, and a chosen share of its running means taken off."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.means = min(channels, MOST_MEANS)
        self.controls = 2 * channels + 3

    def statistics(self, x: Tensor) -> Tensor:
        return x[:, : self.means].mean(2)

    def forward(self, x: Tensor, controls: Tensor, running_means: Tensor) -> Tensor:
        gain, offset, shares = controls.split([self.channels, self.channels, 3], dim=1)
        shift = nn.functional.pad(
            (shares[:, None] @ running_means)[:, 0], (0, self.channels - self.means)
        )
        return (x - (shift + offset / 4)[:, :, None]) * (gain / 4).exp()[:, :, None]
