import io
import struct
import zlib

import msgspec
import numpy as np
import pytest
from PIL import Image

from acclimate import DataError, SampleError, read
from acclimate.data.pixels import decode
from acclimate.modalities import ImagePreprocessor, fit_preprocessor

RAMP = np.linspace(0, 1, 256).reshape(16, 16)
LEVELS = np.arange(256).reshape(1, 16, 16)


def tiff(values):
    file = io.BytesIO()
    Image.fromarray(values).save(file, "TIFF")
    return file.getvalue()


def ramp(low, high, dtype=np.uint16):
    return (low + RAMP * (high - low)).astype(dtype)


def colour_png(values):
    """Of 16 bits a channel, which Pillow does not write."""
    height, width, channels = values.shape
    header = struct.pack(">IIBB3x", width, height, 16, {2: 4, 3: 2, 4: 6}[channels])
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def colour_tiff(values, order, deflate):
    height, width, channels = values.shape
    strip = values.astype(f"{order}u2").tobytes()
    strip = zlib.compress(strip) if deflate else strip
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 110}
    tags |= {277: channels, 279: len(strip)}
    entries = (struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in tags.items())
    start = {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HIH", 42, 8, len(tags))
    return start + b"".join(entries) + bytes(4) + strip


def fitted(*files):
    """As it is after saving and loading."""
    data = read({"x": list(files), "stream": ["a"] * len(files), "label": ["b"] * len(files)})
    return msgspec.json.decode(msgspec.json.encode(fit_preprocessor(data)), type=ImagePreprocessor)


def assert_ramp(prepared):
    assert np.abs(prepared - LEVELS).max() <= 1


@pytest.mark.parametrize(
    "values",
    [
        ramp(0, 1023),
        ramp(0, 4095),
        ramp(0, 65535),
        ramp(29000, 30000),
        ramp(-1000, -100, np.int32),
        ramp(0, 850, np.float32),
        ramp(0, 1, np.float32),
        ramp(-1e-4, 1e-4, np.float32),
    ],
    ids=lambda values: f"{values.min():g} to {values.max():g}",
)
def test_the_training_images_range_fills_the_eight_bits(values):
    preprocessor = fitted(tiff(values))
    for form in tiff(values), values, values.tolist():
        assert_ramp(preprocessor.sample(form))


def test_brightness_is_kept_between_images():
    preprocessor = fitted(tiff(ramp(0, 4095)), *[tiff(ramp(0, 1023))] * 300)
    assert preprocessor.sample(tiff(ramp(0, 1023))).max() == 64
    assert preprocessor.sample(tiff(ramp(0, 5000))).max() == 255
    assert not preprocessor.sample(tiff(ramp(0, 0))).any()


def test_hot_pixels_and_padding_do_not_set_the_range():
    scan = ramp(-1000, 1000, np.int32)
    padded = np.pad(scan, 8, constant_values=-32768)
    padded[0, 0] = 32767
    assert_ramp(fitted(tiff(padded)).sample(tiff(padded))[:, 8:-8, 8:-8])


def test_deep_colour_keeps_all_its_bits():
    values = np.random.default_rng(0).integers(0, 65536, (5, 7, 4), np.uint16)
    tiffs = [colour_tiff(values[..., :3], order, deflate) for order in "<>" for deflate in (0, 1)]
    for file in colour_png(values[..., :3]), *tiffs:
        np.testing.assert_array_equal(decode(file), values[..., :3])
    np.testing.assert_array_equal(decode(colour_png(values)), values)


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_ten_bit_colour(channels):
    planes = [ramp(0, 1023)] * (1 if channels == 2 else 3)
    file = colour_png(np.dstack(planes + [ramp(65535, 65535)] * (channels != 3)))
    preprocessor, opened = fitted(file), Image.open(io.BytesIO(file))
    for form in file, opened, opened:
        assert_ramp(preprocessor.sample(form))
    with pytest.raises(SampleError, match="reach only 3"):
        preprocessor.sample(opened.convert("RGB"))


@pytest.mark.parametrize(
    ("training", "other"),
    [
        (ramp(0, 255, np.uint8), ramp(0, 65535)),
        (ramp(0, 255, np.uint8), ramp(0, 1, np.float32)),
        (ramp(0, 4095), ramp(0, 255, np.uint8)),
        (ramp(0, 4095), ramp(0, 1, np.float32)),
    ],
)
def test_another_depth_is_converted_where_both_whites_are_known(training, other):
    assert_ramp(fitted(tiff(training)).sample(tiff(other)))


@pytest.mark.parametrize(
    ("training", "other"),
    [
        (ramp(0, 255, np.uint8), ramp(0, 4095)),
        (ramp(0, 255, np.uint8), ramp(-1000, 400, np.int32)),
        (ramp(0, 255, np.uint8), ramp(0, 850, np.float32)),
        (ramp(0, 1023), ramp(0, 4095)),
        (ramp(0, 4095), ramp(0, 1023)),
        (ramp(0, 65535), ramp(0, 4095)),
        (ramp(0, 850, np.float32), ramp(0, 1, np.float32)),
        (ramp(-1000, -100, np.int32), ramp(24, 924)),
        (ramp(-1000, -100, np.int32), ramp(0, 255, np.uint8)),
    ],
)
def test_any_other_depth_is_refused(training, other):
    preprocessor = fitted(tiff(training))
    for form in tiff(other), other:
        with pytest.raises(SampleError, match=r"pixels (run from|have 8 bits)"):
            preprocessor.sample(form)


def test_training_images_of_far_apart_depths_are_refused():
    with pytest.raises(DataError, match="0 to 65535, which leaves most other images almost blank"):
        fitted(tiff(ramp(0, 1023)), tiff(ramp(0, 1023)), tiff(ramp(0, 65535)))
