"""Images: a small convolutional encoder behind an affine warp that the context sets."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.nn.encoders.base import AdaptableEncoder, InputTransform
from acclimate.nn.layers import Convolutional, FlattenChannelsLast, convolution, dense, halving

SMALLEST_SIDE = 20  # smaller images are enlarged, or the strides would leave nothing
LAST_SIDE = 4


class ImageEncoder(AdaptableEncoder):
    mean: Tensor
    spread: Tensor
    outputs = 256

    def __init__(self, examples: Tensor) -> None:
        super().__init__()
        _, self.channels, height, width = examples.shape
        zoom = max(1, SMALLEST_SIDE / max(height, width))
        self.size = (2 * math.ceil(height * zoom / 2), 2 * math.ceil(width * zoom / 2))
        self.resizes = self.size != (height, width)
        spread, mean = torch.std_mean(examples.float(), (0, 2, 3), keepdim=True, correction=0)
        self.register_buffer("mean", mean)
        self.register_buffer("spread", spread.clamp(min=1))
        self.layers = self._stack((32, 64, 128), self.outputs, deep=True)

    def normalise(self, x: Tensor) -> Tensor:
        x = (x.float() - self.mean) / self.spread
        return functional.interpolate(x, self.size, mode="bilinear") if self.resizes else x

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)

    def context_network(self) -> nn.Module:
        return self._stack((16, 32, 64), self.context_outputs, deep=False)

    def input_transform(self) -> InputTransform:
        return Warp(self.size)

    def _stack(self, widths: tuple[int, int, int], outputs: int, deep: bool) -> nn.Module:
        first, channels, last = widths
        height, width = (side // 2 for side in self.size)
        layers: list[nn.Module] = [
            convolution(4 * self.channels, first),
            convolution(first, channels, stride=(halving(height), halving(width))),
        ]
        if deep:
            layers.append(convolution(channels, channels))
        height, width = math.ceil(height / 2), math.ceil(width / 2)
        while max(height, width) > LAST_SIDE:
            stride, padding = (halving(height), halving(width)), (_padding(height), _padding(width))
            layers.append(convolution(channels, last, stride=stride, padding=padding))
            channels, height, width = last, max(height // 2, 1), max(width // 2, 1)
        layers += [FlattenChannelsLast(), dense(channels * height * width, outputs)]
        # Folding 2 x 2 pixels into channels trains three times faster than a strided first layer.
        return nn.Sequential(nn.PixelUnshuffle(2), Convolutional(*layers))


def _padding(side: int) -> int:
    """What lets a 3-wide kernel at stride 2 cover the side in `side // 2` steps."""
    return int(side % 2 == 0 or side == 1)


class Warp(InputTransform):
    """A turn of any angle, after a small stretch, shear and shift."""

    phases: Tensor
    basis: Tensor
    off_diagonal: Tensor
    controls = 6
    slow_controls = 1  # one sample cannot tell a turned 6 from a 9, but it can be centred

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.resample = Resampler(size)
        # One sine with these phases gives [cos, -sin, sin, cos].
        phases = torch.tensor([0.5, 1, 0, 0.5]) * math.pi
        basis = torch.tensor(  # each control's effect on the 2 x 3 matrix
            [
                [0, 0, 0, 0, 0, 0],  # the turn
                [2, 0, 0, 0, 2, 0],  # zoom
                [1, 0, 0, 0, -1, 0],  # aspect
                [0, 1, 0, 0, 0, 0],  # shear
                [0, 0, 1, 0, 0, 0],  # shift across
                [0, 0, 0, 0, 0, 1],  # shift down
            ]
        )
        self.register_buffer("phases", phases, persistent=False)
        self.register_buffer("basis", basis / 8, persistent=False)
        self.register_buffer("off_diagonal", 1 - torch.eye(2, 3).flatten(), persistent=False)

    def forward(self, x: Tensor, controls: Tensor, running_means: Tensor) -> Tensor:
        turn = torch.sin(controls[:, :1] + self.phases).view(-1, 2, 2)
        stretch = ((controls @ self.basis).exp() - self.off_diagonal).view(-1, 2, 3)
        return self.resample(x, turn @ stretch)


class Resampler(nn.Module):
    """Reads images through N x 2 x 3 affine maps, which keep angles whatever the aspect ratio."""

    pixels: Tensor
    extent: Tensor

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.size = size
        extent = torch.tensor(size[::-1]) / max(size)
        grid = functional.affine_grid(torch.eye(2, 3)[None], [1, 1, *size], align_corners=False)
        pixels = functional.pad(grid.view(-1, 2) * extent, (0, 1), value=1).T.contiguous()
        self.register_buffer("pixels", pixels, persistent=False)
        self.register_buffer("extent", extent[:, None], persistent=False)

    def forward(self, x: Tensor, maps: Tensor, ripple: Tensor | None = None) -> Tensor:
        grid = ((maps / self.extent) @ self.pixels).view(-1, 2, *self.size)
        grid = grid if ripple is None else grid + ripple
        padding = "border"
        if torch.onnx.is_in_onnx_export():  # the same, and a step is 6% faster in ONNX Runtime
            last = 1 - 1 / torch.tensor(self.size[::-1])[:, None, None]
            grid, padding = grid.clamp(-last, last), "zeros"
        return functional.grid_sample(
            x, grid.permute(0, 2, 3, 1), padding_mode=padding, align_corners=False
        )
