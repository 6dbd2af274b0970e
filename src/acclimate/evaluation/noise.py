"""Corrupting prepared samples: salt and pepper, pure noise and blank frames."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.samples import Ints
from acclimate.evaluation.plan import Condition

CORRUPTED = Condition.NOISY, Condition.NOISE, Condition.BLANK
SPIKE = 3.0  # salt and pepper for numbers, which are prepared to about unit spread


def corrupt(
    x: NDArray[Any], condition: Ints, fraction: float, numeric: int | None, rng: np.random.Generator
) -> None:
    """Corrupt a batch in place, each sample as its `condition` says. Images are uint8."""
    noisy, noise, blank = (condition == each for each in CORRUPTED)
    if x.dtype == np.uint8:
        # One draw a pixel, so that a speck is black or white in every channel.
        draw = rng.random((noisy.sum(), 1, *x.shape[2:]), np.float32)
        x[noisy] = _salt_and_pepper(x[noisy], draw, fraction, 0, 255)
        x[noise] = rng.integers(256, size=x[noise].shape, dtype=np.uint8)
        x[blank] = 255 * rng.integers(2, size=(blank.sum(), *[1] * (x.ndim - 1)))
    else:
        x = x[:, :numeric]  # a table's categories stay as they are
        draw = rng.random(x[noisy].shape, np.float32)
        x[noisy] = _salt_and_pepper(x[noisy], draw, fraction, -SPIKE, SPIKE)
        x[noise] = rng.uniform(-SPIKE, SPIKE, x[noise].shape)
        x[blank] = 0


def _salt_and_pepper(
    x: NDArray[Any], draw: NDArray[np.float32], fraction: float, pepper: float, salt: float
) -> NDArray[Any]:
    return np.where(draw < fraction / 2, pepper, np.where(draw < fraction, salt, x))
