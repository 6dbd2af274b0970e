"""A sound of any length as one vector: a summary of its log-mel spectrogram."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from acclimate.data.audio import Wave

# A saved model's answers depend on all of these.
WINDOW, HOP = 0.025, 0.01  # seconds
BANDS, LOWEST_HERTZ, SEGMENTS = 24, 40, 6
# In bels below the loudest: where a band is cut off, and the range in which silence may begin.
FLOOR, SURELY_SILENT, SURELY_SOUND = 5, 3, 1
SIZE = (SEGMENTS + 2) * BANDS + 2

BLOCK = 1024  # frames transformed at a time, to bound memory


def summarise(wave: Wave, rate: int) -> NDArray[np.float32]:
    """Each band's level in successive segments, its spread and its mean change; the duration and
    the loudness. All have about unit spread, and only the last depends on the gain.

    A frame counts by how far it rises above the background. So silence and steady noise around a
    sound count for nothing, and the segments divide the sound itself, wherever it lies.
    """
    power = _mel_power(wave, rate)
    peak = power.max()
    levels = np.log10(power / peak + 10.0**-FLOOR) + FLOOR / 2
    loudness = np.log10(power.sum(1))
    loudness -= loudness.max()
    background = np.sort(loudness)[len(loudness) // 20]
    weights = np.maximum(loudness - min(max(background, -SURELY_SILENT), -SURELY_SOUND), 0)
    weights /= weights.sum()

    position = SEGMENTS * (weights.cumsum() - weights / 2)
    shares = weights * np.exp(-2 * (position - np.arange(0.5, SEGMENTS)[:, None]) ** 2)
    segments = shares @ levels / shares.sum(1, keepdims=True)
    spread = np.sqrt(weights @ (levels - weights @ levels) ** 2)
    change = 4 * weights @ np.abs(np.gradient(levels, axis=0))
    whole = np.log(HOP / (weights @ weights)), np.log10(peak) / 2
    return np.concatenate([segments.ravel(), spread, change, whole], dtype=np.float32)


def _mel_power(wave: Wave, rate: int) -> NDArray[np.float64]:
    """Frames x bands, above 0 even in silence. The shortest sound has two frames."""
    window, filters = _filters(rate)
    size, hop = len(window), round(HOP * rate)
    padded = np.zeros(len(wave) + size + hop, np.float32)
    padded[size // 2 :][: len(wave)] = wave - wave.mean()
    frames = sliding_window_view(padded, size)[::hop]
    spectra = (
        np.fft.rfft(frames[start : start + BLOCK] * window, 2 * len(filters) - 2)
        for start in range(0, len(frames), BLOCK)
    )
    return np.concatenate([(each.real**2 + each.imag**2) @ filters for each in spectra]) + 1e-14


@cache
def _filters(rate: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A Hann window, and triangles that are evenly spaced in mels."""
    window = np.hanning(round(WINDOW * rate))
    mels = np.log1p(np.fft.rfftfreq(1 << len(window).bit_length(), 1 / rate) / 700)
    edges, width = np.linspace(np.log1p(LOWEST_HERTZ / 700), mels[-1], BANDS + 2, retstep=True)
    return window, np.maximum(0, 1 - np.abs(mels[:, None] - edges[1:-1]) / width)
