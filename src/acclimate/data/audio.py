"""Any accepted form of a sound as one channel of floats, and its rate."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.numeric import as_array
from acclimate.errors import SampleError
from acclimate.messages import quoted

Wave = NDArray[np.float32]

MAX_SECONDS, MAX_VALUES = 300, 32_000_000
LOWEST_RATE, HIGHEST_RATE = 2_000, 768_000
LOUDEST = 2.0**31  # full scale is 1, but some programs write integers' values as floats
FORMATS = ("WAV", "FLAC", "OGG", "MP3")
SUFFIXES = (
    *(".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3"),
    *(".m4a", ".aac"),  # not decoded, but recordings must not be skipped as stray files
)
SIGNATURE = re.compile(rb"(RIFF|RIFX|RF64)....WAVE|fLaC|OggS|ID3|\xff[\xe0-\xff]", re.DOTALL)


def decode(raw: Any) -> tuple[Wave, int]:
    """A file, or samples and their rate. Text is never taken for a path: it may be a client's."""
    if isinstance(raw, dict):  # as Hugging Face data sets hold sound
        raw = (raw["array"], raw.get("sampling_rate")) if "array" in raw else raw.get("bytes")
    if isinstance(raw, PathLike | bytes | bytearray | memoryview):
        with _opened(raw) as file:
            values, rate = file.read(file.frames, "float32", always_2d=True), file.samplerate
    else:
        values, rate = _from_array(raw)
    if not values.size:
        raise SampleError("the sound has no samples")
    if not -LOUDEST <= values.min() <= values.max() <= LOUDEST:
        raise SampleError("the sound has NaN, infinite or huge samples")
    channels = values.shape[1]
    return values.astype(np.float32, copy=False) @ np.full(channels, 1 / channels, "f"), rate


def resampled(wave: Wave, rate: int, wanted: int) -> Wave:
    """To at least one sample."""
    import soxr

    result = wave if rate == wanted else soxr.resample(wave, rate, wanted)
    return result if len(result) else wave[:1]


def sample_count(encoded: bytes, wanted: int) -> int:
    """What decoding and resampling would cost, from the header: 0 if it is refused undecoded."""
    try:
        with _opened(encoded) as file:
            return int(file.frames * max(file.channels, wanted / file.samplerate))
    except SampleError:
        return 0


@contextmanager
def _opened(raw: Any) -> Iterator[Any]:
    import soundfile

    try:
        with open(raw, "rb") if isinstance(raw, PathLike) else BytesIO(raw) as source:  # noqa: PTH123
            if not SIGNATURE.match(source.read(12)):
                raise SampleError(f"not a sound in a known format ({', '.join(FORMATS)})")
            source.seek(0)
            with soundfile.SoundFile(source) as file:
                _check_size(file.frames, file.channels, file.samplerate)
                yield file
    except SampleError:
        raise
    except FileNotFoundError as error:
        raise SampleError(f"no such sound file: {error.filename!r}") from None
    except soundfile.LibsndfileError:  # its own words mislead: a damaged MP3 "does not exist"
        raise SampleError("the sound cannot be read: it is damaged, or of a rare codec") from None
    except (OSError, ValueError) as error:
        raise SampleError(f"the sound cannot be read: {quoted(str(error))}") from None


def _from_array(raw: Any) -> tuple[NDArray[Any], int]:
    if raw is None or (isinstance(raw, str) and not raw):
        raise SampleError("the sound is missing")
    if isinstance(raw, str):
        raise SampleError("expected a sound, but got text; give a file as a pathlib.Path or bytes")
    if not (isinstance(raw, tuple) and len(raw) == 2 and isinstance(raw[1], Real)):
        raise SampleError(
            "expected a sound file, or samples with their rate: as (array, rate), "
            'or as {"array": ..., "sampling_rate": ...}'
        )
    values, rate = as_array(raw[0]), raw[1]
    if values.ndim not in (1, 2):
        raise SampleError(f"expected samples, or samples x channels, but got shape {values.shape}")
    values = values[:, None] if values.ndim == 1 else values
    if 0 < len(values) < values.shape[1]:
        values = values.T  # channels first, as PyTorch has them
    _check_size(len(values), values.shape[1], rate)
    if values.dtype in ("uint8", "int16", "int32"):  # as in a WAV file
        half = np.float32(2 ** (8 * values.itemsize - 1))
        values = values / half - (values.dtype == "uint8")
    return values, round(float(rate))


def _check_size(frames: int, channels: int, rate: Any) -> None:
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise SampleError(f"a sound's rate is {LOWEST_RATE:,} to {HIGHEST_RATE:,} Hz, not {rate}")
    if frames > MAX_SECONDS * rate:
        raise SampleError(f"the sound is longer than {MAX_SECONDS} seconds, or states no length")
    if frames * channels > MAX_VALUES:
        raise SampleError(f"the sound has more than {MAX_VALUES:,} samples in all its channels")
