"""What a predictor learns from."""

from typing import NamedTuple

from torch import Tensor


class Examples(NamedTuple):
    inputs: Tensor
    labels: Tensor
    weights: Tensor  # with a mean of 1
    classes: int
    seed: int
