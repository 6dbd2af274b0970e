"""Images as uint8 C x H x W."""

from contextlib import nullcontext
from math import prod
from threading import Lock
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acclimate.data.dataset import Dataset, Indices
from acclimate.data.pixels import as_image, is_array
from acclimate.errors import DataError, SampleError
from acclimate.modalities.base import Batch, Batches, Preprocessor

SURVEYED_IMAGES = 200
SURVEYED_PIXELS = 100_000_000
BATCH_BYTES = 8 << 20
# Decoding a small image is mostly Python. Threads that do it side by side fight over the
# interpreter; if they take turns, the others run the networks meanwhile.
SMALL_PIXELS, _DECODING_SMALL = 96 * 96, Lock()


class ImagePreprocessor(Preprocessor, frozen=True, tag="image"):
    """Stretches an image to height x width or, given `shortest_side`, resizes it so that its
    shorter side has that length and keeps the centre."""

    channels: int
    height: int
    width: int
    shortest_side: int | None = None
    # The one size of all training images, if they had one. A bare array of another size is then
    # more likely a mistake than a photo, and is refused.
    native_size: tuple[int, int] | None = None
    bits: int = 16  # of a 16-bit image that are in use: a 10-bit camera's would else be near black

    def __post_init__(self) -> None:
        if self.channels not in (1, 3) or min(self.height, self.width) < 1:
            raise ValueError(f"an image is 1 or 3 x H x W, not {self.shape}")

    @classmethod
    def fit(cls, data: Dataset, largest_side: int) -> Self:
        sizes, colour, brightest = _survey(data)
        native = sizes[0] if len(set(sizes)) == 1 else None
        aspect = float(np.median([height / width for height, width in sizes]))
        side = min(largest_side, int(np.median([max(size) for size in sizes])))
        height, width = (side, side / aspect) if aspect > 1 else (side * aspect, side)
        size = max(1, round(height)), max(1, round(width))
        bits = 8 + brightest.bit_length() if brightest < 16 else 16
        return cls(3 if colour else 1, *size, native_size=native, bits=bits)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.channels, self.height, self.width

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8)

    def sample(self, raw: Any) -> NDArray[np.uint8]:
        if isinstance(raw, np.ndarray) and (ready := self._ready(raw[None])) is not None:
            return ready[0]
        image = as_image(raw, self.bits)
        size = image.height, image.width
        if self.native_size and is_array(raw) and size not in (self.native_size, self.shape[1:]):
            raise SampleError(
                f"expected an array of height and width {self.native_size}, but got {size}; "
                "only image files and PIL images are resized"
            )
        mode = "L" if self.channels == 1 else "RGB"
        pixels = np.array(self._resized(image if image.mode == mode else image.convert(mode)))
        return pixels[None] if self.channels == 1 else pixels.transpose(2, 0, 1).copy()

    def many(self, raws: Any) -> Batches:
        if isinstance(raws, np.ndarray) and self._ready(raws[:0]) is not None:
            return lambda indices: self._images(raws[indices], len(indices))
        return super().many(raws)

    def _batch(self, data: Dataset, indices: Indices) -> Batch:
        prepared = np.zeros((len(indices), *self.shape), np.uint8)
        errors: dict[int, str] = {}
        first = data.raw(indices[:1])
        # Raw arrays may be far larger than what they become, so fetch few at a time.
        step = max(1, BATCH_BYTES // max(1, getattr(first, "nbytes", 1)))
        for start in range(0, len(indices), step):
            some = indices[start : start + step]
            prepared[start : start + step], bad = self._images(data.raw(some), len(some))
            errors |= {start + k: error for k, error in bad.items()}
        return prepared, errors

    def _images(self, images: Any, count: int) -> Batch:
        ready = self._ready(images) if isinstance(images, np.ndarray) else None
        if ready is not None:
            return ready, {}
        small = self.native_size and prod(self.native_size) <= SMALL_PIXELS
        with _DECODING_SMALL if small else nullcontext():
            return self._each(images, count)

    def _ready(self, images: NDArray[Any]) -> NDArray[np.uint8] | None:
        """A copy of a batch of images, channels first, if they need nothing more."""
        size = self.height, self.width
        if images.dtype != np.uint8 or self.shortest_side not in (None, min(size)):
            return None
        if self.channels == 1 and images.shape[1:] == size:
            return images[:, None].copy()
        if images.shape[1:] == (*size, self.channels):
            return images.transpose(0, 3, 1, 2).copy()
        return images.copy() if images.shape[1:] == self.shape else None

    def _resized(self, image: Image.Image) -> Image.Image:
        box = None
        if not self.shortest_side and image.size == (self.width, self.height):
            return image
        if self.shortest_side:
            # Cropping first gives the same picture, and a long thin image cannot swell.
            scale = min(image.size) / self.shortest_side
            left = max(0.0, (image.width - self.width * scale) / 2)
            top = max(0.0, (image.height - self.height * scale) / 2)
            box = (left, top, image.width - left, image.height - top)
        return image.resize((self.width, self.height), Image.Resampling.BICUBIC, box, 3.0)


def _survey(data: Dataset) -> tuple[list[tuple[int, int]], bool, int]:
    """The heights and widths of some of the images, whether any has colour, and the most light."""
    sizes: list[tuple[int, int]] = []
    colour, pixels, brightest = False, 0, 0
    for index in np.random.default_rng(0).permutation(len(data))[:SURVEYED_IMAGES].tolist():
        try:
            (image,) = map(as_image, data.raw([index]))
        except SampleError as error:
            raise DataError(f"{data.place(index)}: {error}") from None
        sizes.append((image.height, image.width))
        values = np.asarray(image)
        brightest = max(brightest, int(values.max()))
        if image.mode == "RGB" and not colour:
            colour = bool((values != values[..., :1]).any())
        pixels += image.height * image.width
        if pixels > SURVEYED_PIXELS:
            break
    return sizes, colour, brightest
