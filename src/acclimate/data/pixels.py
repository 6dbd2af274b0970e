"""Any accepted form of an image as an upright, opaque, 8-bit grey or RGB one."""

from io import BytesIO
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from acclimate.data.numeric import as_array
from acclimate.errors import SampleError
from acclimate.messages import quoted

MAX_PIXELS = 64_000_000
FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "PPM")
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm"),
    *(".heic", ".heif", ".avif"),  # not decoded, but photos must not be skipped as stray files
)


def is_array(raw: Any) -> bool:
    return not isinstance(raw, Image.Image | bytes | bytearray | memoryview | PathLike | dict)


def pixel_count(encoded: bytes) -> int:
    """What decoding an image file would cost, from its header: 0 if it is refused undecoded."""
    try:
        with Image.open(BytesIO(encoded), formats=FORMATS) as image:
            count = image.width * image.height
    except Exception:  # decoding names the cause
        return 0
    return count if count <= MAX_PIXELS else 0


def as_image(raw: Any, bits: int = 16) -> Image.Image:
    """An image in mode L or RGB. Text is never taken for a path, as it may be a client's.

    `bits` is how many of a 16-bit image's are in use.
    """
    if isinstance(raw, dict):
        raw = raw.get("bytes")
        if not isinstance(raw, bytes):
            raise SampleError("expected an image, but got named values")
    if raw is None or (isinstance(raw, str) and not raw):
        raise SampleError("the image is missing")
    if isinstance(raw, str):
        raise SampleError("expected an image, but got text; give a file as a pathlib.Path or bytes")
    if is_array(raw):
        return _flattened(Image.fromarray(_as_pixels(raw, bits)), bits)
    try:
        if isinstance(raw, Image.Image):
            return _decoded(raw, bits)
        with open(raw, "rb") if isinstance(raw, PathLike) else BytesIO(raw) as file:  # noqa: PTH123
            return _decoded(Image.open(file, formats=FORMATS), bits)
    except SampleError:
        raise
    except FileNotFoundError:
        raise SampleError(f"no such image file: {str(raw)!r}") from None
    except UnidentifiedImageError:
        raise SampleError(f"not an image in a known format ({', '.join(FORMATS)})") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_large() from None
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        raise SampleError(f"the image cannot be read: {quoted(str(error))}") from None


def _as_pixels(raw: Any, bits: int) -> NDArray[np.uint8]:
    """H x W or H x W x C. The type sets the range: 0 to 255 for integers, 0 to 1 for floats."""
    array = as_array(raw)
    if array.ndim == 3 and array.shape[0] in (1, 3) and array.shape[2] > 4:
        array = array.transpose(1, 2, 0)  # channels first, as PyTorch has them
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise SampleError(f"expected an image, H x W or H x W x C, but got shape {array.shape}")
    if array.shape[0] * array.shape[1] > MAX_PIXELS:
        raise _too_large()
    return _as_bytes(array, bits, listed=isinstance(raw, list))


def _as_bytes(array: NDArray[Any], bits: int, listed: bool = False) -> NDArray[np.uint8]:
    kind = array.dtype.kind
    if array.dtype == np.uint8:
        return array
    if kind == "u" and array.dtype.itemsize == 2:
        return (array >> (bits - 8)).clip(max=255).astype(np.uint8)
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise SampleError("the image has NaN or infinite pixels")
    if low < 0 or high > (1 if kind == "f" else 255):
        raise SampleError(
            f"{'float' if kind == 'f' else 'integer'} pixels run from {low:g} to {high:g}; "
            "give integers from 0 to 255 or floats from 0 to 1"
        )
    if listed and kind == "i" and high == 1:  # JavaScript writes the float 1.0 as 1
        raise SampleError("pixels of only 0 and 1 are ambiguous; write white as 255 or 1.0")
    return (np.rint(array * 255.0) if kind in "fb" else array).astype(np.uint8)


def _too_large() -> SampleError:
    return SampleError(f"the image has more than {MAX_PIXELS:,} pixels")


def _decoded(image: Image.Image, bits: int) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise _too_large()
    if not image.width * image.height:
        raise SampleError("the image has no pixels")
    image.load()
    if image.getexif():
        image = ImageOps.exif_transpose(image)
    return _flattened(image, bits)


def _flattened(image: Image.Image, bits: int) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255
        values = np.asarray(image)
        deep = values if image.mode == "F" else values.clip(0, 65535).astype(np.uint16)
        return Image.fromarray(_as_bytes(deep, bits))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")
