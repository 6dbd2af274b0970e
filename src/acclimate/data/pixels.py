"""Any accepted form of an image as upright pixels."""

import sys
from io import BytesIO
from os import PathLike
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from acclimate.data.numeric import as_array
from acclimate.errors import SampleError
from acclimate.messages import quoted

# Eight bits a channel are a PIL image. Anything deeper is an array, H x W or H x W x C.
Pixels = Image.Image | NDArray[Any]

MAX_PIXELS = 64_000_000
FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM")
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm"),
    *(".heic", ".heif"),  # not decoded, but photos must not be skipped as stray files
)
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Of 16-bit colour Pillow keeps the high bytes. In the opposite byte order, it keeps the low ones.
OPPOSITE_ORDER = {
    f"{mode};16{order}": f"{mode};16{opposite}"
    for mode in ("RGB", "RGBA", "RGBX")
    for order, opposite in ("BL", "LB", "NB" if sys.byteorder == "little" else "NL")
} | {"LA;16B": "ARGB"}


def is_array(raw: Any) -> bool:
    return not isinstance(raw, PathLike | bytes | Image.Image | bytearray | memoryview | dict)


def pixel_count(encoded: bytes) -> int:
    """What decoding an image file would cost, from its header: 0 if it is refused undecoded."""
    try:
        with Image.open(BytesIO(encoded), formats=FORMATS) as image:
            count = image.width * image.height
    except Exception:  # decoding names the cause
        return 0
    return count if count <= MAX_PIXELS else 0


def decode(raw: Any, *, draft: int | None = None, deep_colour: bool = True) -> Pixels:
    """A file, PIL image or array. Text is never taken for a path, as it may be a client's.

    Given `draft`, a JPEG file is decoded at the smallest scale whose sides are that long.
    """
    if isinstance(raw, dict):
        raw = raw.get("bytes")
        if not isinstance(raw, bytes):
            raise SampleError("expected an image, but got named values")
    if is_array(raw):
        return _from_array(raw)
    try:
        if isinstance(raw, Image.Image):
            if deep_colour and _raw_mode(raw) in OPPOSITE_ORDER and not raw.tell():
                return _load_deep_colour(raw.fp)  # type: ignore[attr-defined]
            return _load(raw)
        with open(raw, "rb") if isinstance(raw, PathLike) else BytesIO(raw) as file:  # noqa: PTH123
            image = Image.open(file, formats=FORMATS)
            if deep_colour and _raw_mode(image) in OPPOSITE_ORDER:
                return _load_deep_colour(file)
            return _load(image, draft)
    except SampleError:
        raise
    except FileNotFoundError as error:
        raise SampleError(f"no such image file: {error.filename!r}") from None
    except UnidentifiedImageError:
        raise SampleError(f"not an image in a known format ({', '.join(FORMATS)})") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_large() from None
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        raise SampleError(f"the image cannot be read: {quoted(str(error))}") from None


def opaque(image: Image.Image) -> Image.Image:
    """In mode L or RGB, with any transparency laid over white."""
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _from_array(raw: Any) -> Pixels:
    if raw is None or (isinstance(raw, str) and not raw):
        raise SampleError("the image is missing")
    if isinstance(raw, str):
        raise SampleError("expected an image, but got text; give a file as a pathlib.Path or bytes")
    array = as_array(raw)
    if array.ndim == 3 and array.shape[0] in (1, 3) and array.shape[2] > 4:
        array = array.transpose(1, 2, 0)  # channels first, as PyTorch has them
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise SampleError(f"expected an image, H x W or H x W x C, but got shape {array.shape}")
    if array.shape[0] * array.shape[1] > MAX_PIXELS:
        raise _too_large()
    if isinstance(raw, list) and array.dtype.kind == "i" and array.min() >= 0 and array.max() == 1:
        # JavaScript writes the float 1.0 as 1.
        raise SampleError("pixels of only 0 and 1 are ambiguous; write white as 255 or 1.0")
    if array.dtype == bool:
        array = array * np.uint8(255)
    return Image.fromarray(array) if array.dtype == np.uint8 else _finite(array)


def _load(image: Image.Image, draft: int | None = None) -> Pixels:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise _too_large()
    if not width * height:
        raise SampleError("the image has no pixels")
    if draft:
        image.draft(None, (draft, draft))
    image.load()
    if image.info or not image.format:  # a file's EXIF is in its `info`
        image = _upright(image)
    return _finite(np.asarray(image)) if image.mode[0] in "IF" else image


def _upright(image: Image.Image) -> Image.Image:
    """Not `exif_transpose`, which copies every image, and fails on tags that it cannot write."""
    try:
        turn = UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # malformed EXIF: viewers show the image as stored
        return image
    return image if turn is None else image.transpose(turn)


def _raw_mode(image: Image.Image) -> Any:
    """How the pixels are stored, if they are still to be read."""
    tiles = getattr(image, "tile", None)
    arguments = tiles[0].args if tiles else None
    return arguments[0] if isinstance(arguments, tuple) and arguments else arguments


def _load_deep_colour(file: BinaryIO) -> NDArray[np.uint16]:
    image = Image.open(file, formats=FORMATS)
    stored = _raw_mode(image)
    high = np.asarray(_load(image), np.uint16)
    again, mode = Image.open(file, formats=FORMATS), OPPOSITE_ORDER[stored]
    again.tile = [
        tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
        for tile in again.tile
    ]
    values = high << 8 | np.asarray(_load(again))
    # Grey with alpha has no opposite order, but read as ARGB it has grey's low bytes in red.
    return np.dstack([values[..., 0], high[..., 3] * 257]) if stored == "LA;16B" else values


def _finite(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise SampleError("the image has NaN or infinite pixels")
    return values


def _too_large() -> SampleError:
    return SampleError(f"the image has more than {MAX_PIXELS:,} pixels")
