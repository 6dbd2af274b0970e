"""A user's own encoder. It gets the context only at the head."""

import copy

import torch
from torch import Tensor, nn

from acclimate.errors import SettingError
from acclimate.nn.encoders.base import Encoder
from acclimate.nn.layers import fast_bfloat16
from acclimate.nn.outliers import OutlierWeight


class CustomEncoder(Encoder):
    def __init__(self, encoder: nn.Module, examples: Tensor, numeric: int | None = None) -> None:
        """`numeric` counts a table's leading columns of numbers, which their flags follow."""
        relevance = torch.ones(examples.shape[1] if numeric is None else numeric)
        pixels = examples.dtype == torch.uint8
        super().__init__(
            None if pixels else OutlierWeight(examples, relevance, numeric is not None)
        )
        if not isinstance(encoder, nn.Module):
            raise SettingError(f"encoder must be a torch.nn.Module, not {type(encoder).__name__}")
        self.module = copy.deepcopy(encoder).cpu()  # each fold starts from the user's weights
        batch = self.normalise(examples[:2])
        expected = f"the encoder must map a float batch of shape {tuple(batch.shape)} to N x D"
        try:
            with torch.no_grad():
                features = self.module.eval()(batch)
        except (RuntimeError, ValueError, TypeError, IndexError) as error:
            raise SettingError(f"{expected}, but it failed: {error}") from error
        if not isinstance(features, Tensor) or features.shape[:-1] != batch.shape[:1]:
            got = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
            raise SettingError(f"{expected}, but it gave {got}; flatten or pool its output")
        self.outputs = features.shape[1]
        self.train()

    def normalise(self, x: Tensor) -> Tensor:
        return x * self.outlier_weight.trained if self.outlier_weight else x.float() / 255

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and mixes_precision(x.device)):
            return self.module(x)
        # Only the encoder: the sums and the weights that come after it need float32.
        with torch.autocast(x.device.type, torch.bfloat16):
            return self.module(x).float()


def mixes_precision(device: torch.device) -> bool:
    """Not on a CPU, where many of an unknown network's layers may be slower in bfloat16."""
    return device.type == "cuda" and fast_bfloat16(device)
