"""Augmenting streams, not only samples: one change for a whole segment makes a new stream."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acclimate.data.samples import Samples
from acclimate.nn.encoders.image import Resampler
from acclimate.training.episodes import OUTLIER, Episodes

Augmentation = Callable[[Episodes], Episodes]

TURN = SHEAR = math.radians(5)  # together they tilt no line by more than 10 degrees
ZOOM, SHIFT, RIPPLE, GAMMA, TINT, IMAGE_NOISE = 0.16, 0.2, 0.05, 0.5, 0.1, 0.4
OWN_SHARE = 0.1  # of an image's distortion; the rest is its segment's
UNDISTORTED_SEGMENTS, NOISY_SEGMENTS, PARTLY_NOISY_SEGMENTS = 0.25, 0.2, 0.35


def _stream_offsets(samples: Samples) -> Tensor:
    """How far some streams lie from the rest, once the classes' own means are taken off."""
    rng = np.random.default_rng(0)
    streams = list(samples.rows_by_stream.values())
    chosen = [rng.permutation(streams[k])[:256] for k in rng.permutation(len(streams))[:128]]
    rows = np.concatenate(chosen)
    x, labels = samples.x[rows, : samples.numeric], samples.labels[rows]
    for label in np.unique(labels):
        x[labels == label] -= x[labels == label].mean(0)
    parts = np.split(x, np.cumsum([len(each) for each in chosen])[:-1])
    return torch.from_numpy(np.stack([part.mean(0) for part in parts]))


class ImageAugmentation:
    """Affine maps, ripples, gamma, tint and Gaussian noise. The result is uint8, like the input."""

    def __init__(self, samples: Samples) -> None:
        _, _, height, width = samples.x.shape
        size, some = (height, width), samples.x[samples.rows[:: 1 + len(samples.rows) // 1000]]
        self.white = max(1, int(some.max()))  # so that noise does not drown dim images
        self.resample = Resampler(size)
        knots = torch.eye(16).view(16, 1, 4, 4)
        self.bumps = functional.interpolate(knots, size, mode="bilinear", align_corners=True)

    def __call__(self, episodes: Episodes) -> Episodes:
        x = original = episodes.x / self.white
        count, channels = x.shape[:2]
        own = torch.rand(count, 6, device=x.device) * 2 - 1
        share = own.new_tensor([OWN_SHARE] * 4 + [0.6] * 2)
        turn, zoom, aspect, shear, across, down = _uniform(episodes, 6).lerp(own, share).T
        cos, sin = (TURN * turn).cos(), (TURN * turn).sin()
        wide, tall = (ZOOM * (zoom + aspect / 2)).exp(), (ZOOM * (zoom - aspect / 2)).exp()
        top = [cos * wide, (SHEAR * shear - sin) * tall, SHIFT * across]
        maps = torch.stack([*top, sin * wide, cos * tall, SHIFT * down], dim=1).view(-1, 2, 3)
        heights = RIPPLE * torch.randn(count, 2, len(self.bumps), device=x.device)
        ripple = torch.tensordot(heights, self.bumps[:, 0].to(x.device), dims=1)
        x = self.resample.to(x.device)(x, maps, ripple)

        x = x.clamp(min=1e-6) ** (GAMMA * _uniform(episodes, 1, 1, 1)).exp()
        if channels > 1:
            x = x * (1 + TINT * _uniform(episodes, channels, 1, 1))
        x = _with_noise(_sparing_some(x, original, episodes), episodes, IMAGE_NOISE)
        x = _with_outliers(x, episodes, 0, 1)
        return replace(episodes, x=(x.clamp(0, 1) * self.white).round().byte())


class VectorAugmentation:
    """Offsets like those between the training streams, small gains, and Gaussian noise."""

    strength, gain, noise = 0.5, 0.1, 0.3

    def __init__(self, samples: Samples) -> None:
        self.offsets = _stream_offsets(samples)

    def __call__(self, episodes: Episodes) -> Episodes:
        offsets = self.offsets.to(episodes.x.device)
        streams, numeric = offsets.shape
        x, categories = episodes.x[:, :numeric], episodes.x[:, numeric:]
        blend = _normal(episodes, streams) @ offsets / math.sqrt(streams)
        scatter = _normal(episodes, numeric) * offsets.square().mean(0).sqrt()
        x = x * (1 + self.gain * _uniform(episodes, numeric)) + self.strength * (blend + scatter)
        x = _with_noise(x, episodes, self.noise)
        x = _with_outliers(x, episodes, -3, 3)
        return replace(episodes, x=torch.cat([x, categories], dim=1))


class WindowAugmentation:
    """A gain, an offset and cross-talk for each channel; a change of pace; noise."""

    gain, offset, talk, pace, noise = 0.3, 0.5, 0.5, 0.15, 0.1

    def __call__(self, episodes: Episodes) -> Episodes:
        x = episodes.x
        count, channels, length = x.shape
        time = torch.linspace(-1, 1, length, device=x.device)
        time = time * (self.pace * _uniform(episodes, 1)).exp()
        time = time + self.pace * (torch.rand(count, 1, device=x.device) * 2 - 1)
        grid = functional.pad(time[:, None, :, None], (0, 1))
        x = functional.grid_sample(
            x[:, :, None], grid, padding_mode="reflection", align_corners=True
        )[:, :, 0]
        x = x + self.talk * _normal(episodes, channels, channels) @ x / math.sqrt(channels)
        x = x * (self.gain * _uniform(episodes, channels, 1)).exp()
        x = x + self.offset * _uniform(episodes, channels, 1)
        x = _with_noise(_sparing_some(x, episodes.x, episodes), episodes, self.noise)
        return replace(episodes, x=_with_outliers(x, episodes, -3, 3))


def _uniform(episodes: Episodes, *shape: int) -> Tensor:
    """For each sample, its segment's draw from -1 to 1."""
    segments = episodes.segments
    return (torch.rand(int(segments.max()) + 1, *shape, device=segments.device) * 2 - 1)[segments]


def _normal(episodes: Episodes, *shape: int) -> Tensor:
    segments = episodes.segments
    return torch.randn(int(segments.max()) + 1, *shape, device=segments.device)[segments]


def _sparing_some(x: Tensor, original: Tensor, episodes: Episodes) -> Tensor:
    """Resampling blurs, and a model that never met a sharp sample would misread the real ones."""
    spared = _uniform(episodes, *[1] * (x.ndim - 1)) < 2 * UNDISTORTED_SEGMENTS - 1
    return torch.where(spared, original, x)


def _with_noise(x: Tensor, episodes: Episodes, most: float) -> Tensor:
    draw = (_uniform(episodes) + 1) / 2
    sometimes = (draw < NOISY_SEGMENTS + PARTLY_NOISY_SEGMENTS) & (torch.rand_like(draw) < 0.3)
    noisy = (draw < NOISY_SEGMENTS) | sometimes
    chosen = x[noisy]
    x[noisy] = chosen + most * _one_each(chosen) * torch.randn_like(chosen)
    return x


def _with_outliers(x: Tensor, episodes: Episodes, low: float, high: float) -> Tensor:
    """Each is anything from a blank sample to pure noise."""
    chosen = episodes.labels == OUTLIER
    like = x[chosen]
    noisiness = (2 * _one_each(like) - 0.5).clamp(0, 1)
    blank = (1.5 * _one_each(like) - 0.25).clamp(0, 1)
    x[chosen] = low + (high - low) * blank.lerp(torch.rand_like(like), noisiness)
    return x


def _one_each(like: Tensor) -> Tensor:
    return torch.rand(len(like), *[1] * (like.ndim - 1), device=like.device)
