"""All that training chooses by the shape of a prepared sample: a vector, a window or an image."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from acclimate.data.samples import Samples
from acclimate.nn.encoders import Encoder, ImageEncoder, VectorEncoder, WindowEncoder
from acclimate.training import distributed
from acclimate.training.augment import (
    Augmentation,
    ImageAugmentation,
    VectorAugmentation,
    WindowAugmentation,
)
from acclimate.training.config import TrainConfig
from acclimate.training.relevance import relevance

FEWEST_STEPS, PAPER_EPOCHS = 100, 200


class Defaults(NamedTuple):
    encoder: Callable[[Samples], Encoder]
    augmentation: Callable[[Samples], Augmentation]
    steps_per_root_sample: int


def examples(samples: Samples, count: int = 1000) -> Tensor:
    return torch.tensor(samples.x[np.random.default_rng(0).choice(samples.rows, count)])


def _vector_encoder(samples: Samples) -> Encoder:
    is_table = samples.numeric is not None
    return VectorEncoder(examples(samples), relevance(samples), flagged=is_table)


_BY_DIMENSIONS = {
    1: Defaults(_vector_encoder, VectorAugmentation, 4),
    2: Defaults(lambda s: WindowEncoder(examples(s)), lambda _: WindowAugmentation(), 12),
    3: Defaults(lambda s: ImageEncoder(examples(s)), ImageAugmentation, 18),
}


def defaults_for(shape: tuple[int, ...]) -> Defaults:
    return _BY_DIMENSIONS[len(shape)]


def steps_for(config: TrainConfig, count: int, shape: tuple[int, ...]) -> int:
    """The config's steps, or the default for `count` samples of that shape."""
    if config.preset == "paper":
        steps = PAPER_EPOCHS * math.ceil(count / config.episodes.batch_size)
    else:
        steps = round(defaults_for(shape).steps_per_root_sample * math.sqrt(count))
    # Each rank adds a batch to every step, so fewer steps see as many samples.
    return config.steps or max(FEWEST_STEPS, math.ceil(steps / distributed.size()))
