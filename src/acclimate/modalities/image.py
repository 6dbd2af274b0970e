"""Images as uint8 C x H x W."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from math import prod
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar, Self

import numpy as np
from msgspec import UNSET, UnsetType, structs
from numpy.typing import NDArray
from PIL import Image

from acclimate.data import depth
from acclimate.data.assembly import assemble
from acclimate.data.cells import as_text
from acclimate.data.dataset import Dataset, Indices
from acclimate.data.depth import PixelRange
from acclimate.data.modality import Options
from acclimate.data.pixels import SUFFIXES, Pixels, decode, is_array, opaque, pixel_count
from acclimate.data.schema import Schema
from acclimate.data.table import Table
from acclimate.errors import DataError, SampleError
from acclimate.modalities.base import (
    Batch,
    Batches,
    Preprocessor,
    checked_x,
    source_column,
    spread_out,
)
from acclimate.modalities.files import FileColumn, decoded
from acclimate.modalities.sound import SoundPreprocessor

SURVEYED_IMAGES = 200
SURVEYED_PIXELS = 100_000_000
BATCH_BYTES = 8 << 20
PHOTO_BACKBONE = "facebook/dinov2-small"
JUDGED_IMAGES, SMALL_SIDE = 25, 64
SIMPLE_SHARE = 0.9  # of the pixels, in two of eight tones: ink and paper
FEWEST_LEVELS = 8  # of 256, in a typical training image
# Decoding a small image is mostly Python. Threads that do it side by side fight over the
# interpreter; if they take turns, the others run the networks meanwhile.
SMALL_PIXELS, _DECODING_SMALL = 96 * 96, Lock()


class ImagePreprocessor(Preprocessor, frozen=True, tag="image"):
    """Stretches an image to height x width. Or resizes it, until its shorter side is
    `shortest_side` or its height and width are `stretched`, and keeps that much of the centre.

    A format-1 model has the fields up to `bits`, and its own rules where the rest are unset.
    """

    suffixes: ClassVar[tuple[str, ...]] = SUFFIXES
    media_type: ClassVar[str] = "image/*"
    file_unit: ClassVar[str] = "pixels"
    array_form: ClassVar[str] = "Images are uint8 or uint16, N x H x W or N x H x W x C"

    channels: int
    height: int
    width: int
    shortest_side: int | None = None
    # The one size of all training images, if they had one. A bare array of another size is then
    # more likely a mistake than a photo, and is refused.
    native_size: tuple[int, int] | None = None
    bits: int = 16  # of a 16-bit image that are in use
    pixel_range: PixelRange | UnsetType | None = UNSET  # None after training on eight bits
    draft: int | UnsetType = UNSET  # a JPEG is decoded at the smallest scale with sides this long
    stretched: tuple[int, int] | UnsetType = UNSET
    resample: int | UnsetType = UNSET  # a backbone's own filter, by Pillow's number

    def __post_init__(self) -> None:
        if self.channels not in (1, 3) or min(self.height, self.width) < 1:
            raise ValueError(f"an image is 1 or 3 x H x W, not {self.shape}")

    @classmethod
    def holds_array(cls, x: Any) -> bool:
        coloured = len(x.shape) == 4 and (x.shape[3] <= 4 or x.shape[1] in (1, 3))
        return x.dtype in ("uint8", "uint16") and (len(x.shape) == 3 or coloured)

    @classmethod
    def holds_cell(cls, cell: Any) -> bool:
        if SoundPreprocessor.holds_cell(cell):
            return False
        if isinstance(cell, str | Path):
            return as_text(cell).lower().endswith(SUFFIXES)
        if isinstance(cell, list | tuple | np.ndarray):
            return len(cell) > 0 and isinstance(cell[0], list | tuple | np.ndarray)
        if type(cell) is bytes:
            return len(cell) > 32  # shorter ones are ids, such as a UUID or a hash
        return isinstance(cell, Image.Image) or (isinstance(cell, dict) and "bytes" in cell)

    @classmethod
    def read(cls, table: Table, schema: Schema, options: Options) -> Dataset:
        if table.x is not None:
            return assemble(checked_x(table, schema, len(table.x.shape) in (3, 4)), schema, options)
        files = FileColumn(source_column(table, schema), table.folder)
        return assemble(table, schema, options, files)

    @classmethod
    def fit(cls, data: Dataset, largest_side: int = 48, **settings: Any) -> Self:
        sizes, colour, deep = _survey(data)
        native = sizes[0] if len(set(sizes)) == 1 else None
        aspect = float(np.median([height / width for height, width in sizes]))
        side = min(largest_side, int(np.median([max(size) for size in sizes])))
        height, width = (side, side / aspect) if aspect > 1 else (side * aspect, side)
        size = max(1, round(height)), max(1, round(width))
        shaped = cls(3 if colour else 1, *size, native_size=native)
        return shaped._with_decoding(_fit_range(data) if deep else None)

    @classmethod
    def default_backbone(cls, data: Dataset) -> str | None:
        chosen = spread_out(len(data), JUDGED_IMAGES)
        images = decoded(data, chosen, partial(decode, draft=2 * SMALL_SIDE))
        photos = sum(_is_photo(pixels) for _, pixels in images)
        return PHOTO_BACKBONE if photos > len(chosen) / 2 else None

    def describe(self, data: Dataset) -> Iterator[tuple[str, str]]:
        size = "{} x {}".format(*self.native_size) if self.native_size else "mixed sizes"
        images = f"{'grey' if self.channels == 1 else 'colour'} images of {size}"
        backbone = self.default_backbone(data)
        yield "samples", images if backbone else f"{images}, used at {self.height} x {self.width}"
        yield "encoder", backbone or "the small network"

    def fit_decoding(self, data: Dataset | None) -> Self:
        """Keep the size and crop, which a backbone sets, and learn the rest from `data`."""
        return self._with_decoding(_fit_range(data) if data and _survey(data)[2] else None)

    def _with_decoding(self, pixel_range: PixelRange | None) -> Self:
        side = max(self.height, self.width, self.shortest_side or 0, *(self.stretched or ()))
        bits = min(16, pixel_range.bits) if pixel_range and pixel_range.bits else 16
        # At twice the size, as in Pillow's `thumbnail`, a draft resizes much as the whole does.
        return structs.replace(self, bits=bits, pixel_range=pixel_range, draft=2 * side)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.channels, self.height, self.width

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8)

    def example(self) -> Any:
        size = self.height, self.width
        return np.zeros(size if self.channels == 1 else (*size, 3), int).tolist()

    def file_cost(self, encoded: bytes) -> int:
        return pixel_count(encoded)

    def sample(self, raw: Any) -> NDArray[np.uint8]:
        if isinstance(raw, np.ndarray) and (ready := self._ready(raw[None])) is not None:
            return ready[0]
        pixels = decode(raw, draft=self.draft or None, deep_colour=self.pixel_range is not UNSET)
        image = opaque(self._eight_bit(pixels, raw))
        size = image.size[::-1]
        if self.native_size and size not in (self.native_size, self.shape[1:]) and is_array(raw):
            raise SampleError(
                f"expected an array of height and width {self.native_size}, but got {size}; "
                "only image files and PIL images are resized"
            )
        mode = "L" if self.channels == 1 else "RGB"
        values = np.array(self._resized(image if image.mode == mode else image.convert(mode)))
        return values[None] if self.channels == 1 else values.transpose(2, 0, 1).copy()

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
        cropped = self.stretched or self.shortest_side not in (None, min(size))
        if images.dtype != np.uint8 or cropped or self.pixel_range:
            return None
        if self.channels == 1 and images.shape[1:] == size:
            return images[:, None].copy()
        if images.shape[1:] == (*size, self.channels):
            return images.transpose(0, 3, 1, 2).copy()
        return images.copy() if images.shape[1:] == self.shape else None

    def _eight_bit(self, pixels: Pixels, raw: Any) -> Image.Image:
        if isinstance(pixels, Image.Image):
            if self.pixel_range:
                self.pixel_range.check_eight_bit(np.asarray(opaque(pixels)))
            return pixels
        if self.pixel_range:
            return Image.fromarray(self.pixel_range.convert(pixels))
        if self.pixel_range is None:
            return Image.fromarray(depth.without_range(pixels, from_file=not is_array(raw)))
        if pixels.dtype.kind != "f" and not is_array(raw):
            pixels = pixels.clip(0, 65535).astype(np.uint16)
        return Image.fromarray(depth.by_type(pixels, self.bits))

    def _resized(self, image: Image.Image) -> Image.Image:
        size = self.width, self.height
        # Cropping first gives the same picture, and a long thin image cannot swell.
        box = self._crop(*image.size) if self.shortest_side or self.stretched else None
        if box is None and image.size == size:
            return image
        resample = Image.Resampling.BICUBIC if self.resample is UNSET else self.resample
        return image.resize(size, resample, box, reducing_gap=3.0)

    def _crop(self, width: int, height: int) -> tuple[float, float, float, float]:
        side, shorter = self.shortest_side or 0, min(width, height)
        if self.resample is UNSET:
            left = max(0.0, (width - self.width * (shorter / side)) / 2)
            top = max(0.0, (height - self.height * (shorter / side)) / 2)
            return left, top, width - left, height - top
        # In whole pixels of the resized image, as transformers crops.
        rows, columns = self.stretched or (side * height // shorter, side * width // shorter)
        left, top = (columns - self.width) // 2, (rows - self.height) // 2
        right, bottom = left + self.width, top + self.height
        return (
            left * width / columns,
            top * height / rows,
            right * width / columns,
            bottom * height / rows,
        )


def _is_photo(pixels: Pixels) -> bool:
    """Whether it is neither small, nor simple as a character or a line drawing is."""
    values = np.asarray(opaque(pixels)) if isinstance(pixels, Image.Image) else pixels
    if (side := max(values.shape[:2])) <= SMALL_SIDE:
        return False
    step = side // SMALL_SIDE
    grey = np.atleast_3d(values)[::step, ::step, :3].mean(2, np.float64)
    tones = np.sort(np.histogram(grey, 8)[0])
    return bool(tones[-2:].sum() < SIMPLE_SHARE * grey.size)


def _survey(data: Dataset) -> tuple[list[tuple[int, int]], bool, bool]:
    """The heights and widths of some of the images, whether any has colour, and any is deep."""
    sizes: list[tuple[int, int]] = []
    colour = deep = False
    chosen = np.random.default_rng(0).permutation(len(data))[:SURVEYED_IMAGES]
    for _, pixels in decoded(data, chosen, decode):
        deep |= isinstance(pixels, np.ndarray)
        values = np.atleast_3d(
            np.asarray(opaque(pixels)) if isinstance(pixels, Image.Image) else pixels
        )
        sizes.append((values.shape[0], values.shape[1]))
        if values.shape[2] >= 3 and not colour:
            colour = bool((values[..., :3] != values[..., :1]).any())
        if sum(map(prod, sizes)) > SURVEYED_PIXELS:
            break
    return sizes, colour, deep


def _fit_range(data: Dataset) -> PixelRange | None:
    """From every image, so that none of training's is clipped, or refused for its depth."""
    extents, integers = {}, True
    for index, pixels in decoded(data, np.arange(len(data)), decode):
        if isinstance(pixels, np.ndarray) and (found := depth.extent(pixels))[0] < found[1]:
            extents[index] = found
            integers &= pixels.dtype.kind != "f"
    fitted = PixelRange.fit(list(extents.values()), integers) if extents else None
    spans = {index: high - low for index, (low, high) in extents.items()}
    if fitted and 256 * np.median(list(spans.values())) < FEWEST_LEVELS * (
        fitted.high - fitted.low
    ):
        widest = max(spans, key=spans.__getitem__)
        raise DataError(
            "{}: pixels run from {:g} to {:g}".format(data.place(widest), *extents[widest])
            + ", which leaves most other images almost blank; give all one depth and unit"
        )
    return fitted
