"""Images of more than eight bits a channel, brought down to eight."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from acclimate.errors import SampleError

Extent = tuple[float, float]

# Cameras have 8, 10, 12, 14 or 16 bits, so another depth is at least four times as bright or dim.
OTHER_DEPTH = 3


class PixelRange(Struct, frozen=True):
    """The values that become 0 and 255, as the training images set them."""

    low: float
    high: float
    dimmest: float  # the least peak of a training image
    bits: int | None  # if the range is all that so many bits hold

    @classmethod
    def fit(cls, extents: Sequence[Extent], integers: bool) -> Self | None:
        """From the `extent` of each image. None for floats that fill 0 to 1, as is usual."""
        low, high = min(low for low, _ in extents), max(high for _, high in extents)
        dimmest = min(max(-low, high) for low, high in extents)
        bits = max(8, int(high).bit_length())
        white = 2**bits - 1 if integers else 1
        if low < 0 or high > white or high - low < white / 4:
            return cls(low, high, dimmest, None)
        return cls(0, white, dimmest, bits) if integers else None

    def convert(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        if self.bits and values.dtype.kind == "f" and values.max() <= 1:
            return by_type(values)
        colour, alpha = _split_alpha(values)
        self._check(*extent(values))
        scaled = (colour - np.float64(self.low)) * (255 / (self.high - self.low))
        if alpha is not None:
            scaled = np.dstack([scaled, alpha * (255 / (float(alpha.max()) or 1))])
        return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)

    def check_eight_bit(self, values: NDArray[np.uint8]) -> None:
        if not self.bits:
            raise self._refusal("the pixels have 8 bits")
        # All that is left of deep colour once Pillow has loaded it.
        if 8 < self.bits <= 12 and 0 < values.max() <= self.high // 256:
            raise self._refusal(f"the pixels have 8 bits, and reach only {values.max()}")

    def _check(self, low: float, high: float) -> None:
        peak, brightest = max(-low, high), max(-self.low, self.high)
        alike = self.dimmest / OTHER_DEPTH <= peak <= brightest * OTHER_DEPTH
        if low < high and not (alike and low <= self.high and high >= self.low):
            raise self._refusal(f"pixels run from {low:g} to {high:g}")

    def _refusal(self, found: str) -> SampleError:
        return SampleError(
            f"{found}, but the training images' ran from {self.low:g} to {self.high:g}; "
            "give images of the same depth and unit"
        )


def extent(values: NDArray[Any]) -> Extent:
    """The least and the greatest value, without stray ones: hot pixels, or a scan's padding.

    Each distinct value counts once, so a padding's area does not matter, and small bright spots
    on a dark ground stay in.
    """
    levels = np.unique(_split_alpha(values)[0]).astype(np.float64)
    skipped = -(-len(levels) // 50) if len(levels) > 8 else 0
    low, high = levels[skipped], levels[-1 - skipped]
    kept = levels[(levels >= low - (high - low)) & (levels <= high + (high - low))]
    return float(kept[0]), float(kept[-1])


def without_range(values: NDArray[Any], from_file: bool) -> NDArray[np.uint8]:
    """For a model that was trained on eight bits: refuses what does not tell its own white."""
    if values.dtype.kind == "f" or not (from_file or _is_uint16(values)):
        return by_type(values)
    low, high = extent(values)
    if low < 0 or high >= 2**16 or 0 < high < 2**14:
        raise SampleError(
            f"pixels run from {low:g} to {high:g}, so their depth cannot be told, and the model "
            "was trained on 8 bits; convert the image to 8 bits, or train on images like it"
        )
    return by_type(values.clip(0, 65535).astype(np.uint16))


def by_type(values: NDArray[Any], bits: int = 16) -> NDArray[np.uint8]:
    """White is 1 for floats, the most that `bits` hold for uint16, and 255 for other integers."""
    if _is_uint16(values):
        return (values >> (bits - 8)).clip(max=255).astype(np.uint8)
    floats, low, high = values.dtype.kind == "f", float(values.min()), float(values.max())
    if low < 0 or high > (1 if floats else 255):
        raise SampleError(
            f"{'float' if floats else 'integer'} pixels run from {low:g} to {high:g}; "
            "give integers from 0 to 255 or floats from 0 to 1"
        )
    return (np.rint(values * 255.0) if floats else values).astype(np.uint8)


def _is_uint16(values: NDArray[Any]) -> bool:
    return values.dtype.kind == "u" and values.dtype.itemsize == 2


def _split_alpha(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any] | None]:
    has_alpha = values.ndim == 3 and values.shape[2] in (2, 4)
    return (values[..., :-1], values[..., -1]) if has_alpha else (values, None)
