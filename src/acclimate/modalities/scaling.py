"""Robust scaling, shared by tables, vectors and windows."""

from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from acclimate.data.dataset import Floats

LARGEST = float(np.finfo(np.float32).max)
MOST_SPREADS = 1e15


class Scaler(Struct, frozen=True, dict=True):
    """x -> knee * asinh((x - centre) / (spread * knee)) along the last axis.

    That is near linear up to `knee` spreads and logarithmic beyond. A spread of 0 marks a feature
    that was constant in training; it gives 0, since nothing was learned about it.
    """

    centre: tuple[float, ...]
    spread: tuple[float, ...]
    knee: float

    @classmethod
    def fit(cls, values: NDArray[Any], *, tail: float, knee: float) -> "Scaler":
        """Fit to rows x features, taking the spread between the quantiles `tail` and 1 - `tail`."""
        fitted = [_centre_and_spread(column.astype(np.float64), tail) for column in values.T]
        return cls(tuple(c for c, _ in fitted), tuple(s for _, s in fitted), knee)

    def usable(self, values: Floats) -> NDArray[np.bool_]:
        """False for NaN, infinite and overflowing values."""
        low, high = self._bounds
        return (values >= low) & (values <= high)

    def scale(self, values: Floats) -> NDArray[np.float32]:
        centre, factor = self._line
        return (np.arcsinh((values - centre) * factor) * self.knee).astype(np.float32, order="C")

    @cached_property
    def _line(self) -> tuple[Floats, Floats]:
        return np.array(self.centre), np.array([s and 1 / (s * self.knee) for s in self.spread])

    @cached_property
    def _bounds(self) -> tuple[Floats, Floats]:
        centre = np.array(self.centre)
        reach = MOST_SPREADS * np.array([spread or np.inf for spread in self.spread])
        return np.maximum(centre - reach, -LARGEST), np.minimum(centre + reach, LARGEST)


def why_unusable(value: float) -> str:
    if np.isnan(value):
        return "the value is NaN"
    return "the value is infinite" if np.isinf(value) else f"the value {value:g} is too large"


def _centre_and_spread(values: Floats, tail: float) -> tuple[float, float]:
    values = values[np.abs(values) <= LARGEST]
    if not len(values):
        return 0.0, 0.0
    low, centre, high = np.quantile(values, [tail, 0.5, 1 - tail]).tolist()
    spread = (high - low) / (2 * NormalDist().inv_cdf(1 - tail))  # 1 for a standard normal
    rounding = max(abs(centre) * 1e-12, 1e-30)
    if spread <= rounding:  # mostly one value: use how far the others usually lie from it
        distances = np.abs(values - centre)
        others = distances[distances > rounding]
        spread = float(np.median(others)) if len(others) else 0.0
    return centre, spread
