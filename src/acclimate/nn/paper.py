"""The paper's networks, layer for layer."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.errors import SettingError
from acclimate.nn.layers import Convolutional
from acclimate.nn.networks import Encoded, Masks, Networks

SMALLEST_SIDE = 16


def check_size(height: int, width: int) -> None:
    if min(height, width) < SMALLEST_SIDE:
        raise SettingError(
            f"the paper preset needs images of at least {SMALLEST_SIDE} pixels a side, "
            f"and these are {width} x {height}; use the fast preset"
        )


class PaperNetworks(Networks):
    """The context is an image that joins the input as extra channels. Nothing decays."""

    passes = 3
    dropout = 0.2

    def __init__(
        self, shape: tuple[int, ...], classes: int, context_channels: int = 12, filters: int = 128
    ) -> None:
        super().__init__()
        channels, height, width = shape
        check_size(height, width)
        self.width = context_channels * height * width
        self.context_shape = (context_channels, height, width)
        self.dropout_shapes = [
            (filters, height - 4, width - 4),
            (filters, (height - 4) // 2 - 4, (width - 4) // 2 - 4),
            (200,),
        ]
        self.register_buffer("decays", torch.ones(1, 1))
        self.initial_context = nn.Parameter(torch.zeros(self.width))
        self.log_temperature = nn.Parameter(torch.zeros(()))
        self.context_network = Convolutional(
            _convolution(channels, filters // 2, padding=2),
            _convolution(filters // 2, filters // 2, padding=2),
            nn.Conv2d(filters // 2, context_channels, 5, padding=2),
        )
        self.predictor = nn.ModuleList(
            [
                Convolutional(*_convolution(channels + context_channels, filters)),
                Convolutional(*_convolution(filters, filters)),
                nn.Sequential(nn.Linear(filters, 200), nn.ReLU()),
                nn.Linear(200, classes),
            ]
        )

    def input_context(self, x: Tensor) -> Tensor:
        return self.context_network(x.float() / 255).flatten(1)

    def encode(self, x: Tensor, input_context: Tensor, sums: Tensor) -> Encoded:
        context = functional.layer_norm(self.initial_context + sums[:, 0], (self.width,))
        joined = torch.cat([x.float() / 255, context.view(-1, *self.context_shape)], dim=1)
        return Encoded(self.predictor[0](joined), input_context)

    def classify(self, encoded: Encoded, sums: Tensor, masks: Masks) -> Tensor:
        _, convolution, hidden, output = self.predictor

        def drop_and_pool(maps: Tensor, mask: Tensor) -> Tensor:
            return functional.max_pool2d((maps * mask).reshape(-1, *mask.shape[2:]), 2)

        passes, _, *shape = masks[1].shape
        maps = convolution(drop_and_pool(encoded.hidden, masks[0])).view(passes, -1, *shape)
        pooled = drop_and_pool(maps, masks[1]).mean((2, 3)).view(passes, -1, shape[0])
        return output(hidden(pooled) * masks[2]) * self.log_temperature.exp()


def _convolution(inputs: int, outputs: int, padding: int = 0) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 5, padding=padding), nn.BatchNorm2d(outputs), nn.ReLU()
    )
