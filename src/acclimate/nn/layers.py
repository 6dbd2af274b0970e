"""Small building blocks."""

from functools import cache

import torch
from torch import Tensor, nn


def dense(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)
    )


def convolution(
    inputs: int,
    outputs: int,
    kernel: tuple[int, int] = (3, 3),
    stride: tuple[int, int] = (1, 1),
    padding: tuple[int, int] = (1, 1),
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def halving(side: int) -> int:
    """The stride that halves a side. On a side of 1, oneDNN's bfloat16 gradient at 2 is wrong."""
    return min(side, 2)


def zero_init_mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """Starts by giving zeros, so that what it controls starts as the identity.

    Its input varies little within a batch, so plain ReLUs would die, and at times all of them.
    """
    last = nn.Linear(hidden, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.LeakyReLU(0.2), last)


class MixedPrecision(nn.Sequential):
    """Trains in bfloat16 where that is faster. Answers are always float32."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        with torch.autocast(input.device.type, torch.bfloat16, fast_bfloat16(input.device)):
            return super().forward(input).float()


class Convolutional(MixedPrecision):
    def forward(self, input: Tensor) -> Tensor:
        if self.training:
            input = input.contiguous(memory_format=torch.channels_last)
        return super().forward(input)


class FlattenChannelsLast(nn.Module):
    """A plain flatten sends back a channels-first gradient, which slows every layer before it."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).flatten(1)


@cache
def fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class _Sinh(torch.autograd.Function):
    """ONNX has this operator, and PyTorch's tracing exporter does not know it."""

    @staticmethod
    def forward(_: object, x: Tensor) -> Tensor:
        return x.sinh()

    @staticmethod
    def symbolic(graph: torch.Graph, x: torch.Value) -> torch.Value:
        return graph.op("Sinh", x).setType(x.type())  # type: ignore[attr-defined]


sinh = _Sinh.apply
