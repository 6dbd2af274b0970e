"""Drawing training episodes: rows of samples that look like the streams a model will meet."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from acclimate.data.samples import Ints, Samples

OUTLIER = -1  # the label of a sample that belongs to no class


@dataclass(frozen=True)
class Episodes:
    """E rows of L samples, flattened to N = E L. A row is made of segments of streams."""

    x: Tensor
    labels: Tensor
    streams: Tensor
    segments: Tensor  # from 0; the samples of one segment share their augmentation
    fresh: Tensor  # E x L: the state is reset before this sample

    def to(self, device: torch.device) -> Self:
        return replace(self, **{name: value.to(device) for name, value in vars(self).items()})


@dataclass(frozen=True)
class EpisodeConfig:
    """A batch's shape, and the chance of each kind of segment. The defaults are the paper's."""

    rows: int = 6
    length: int = 50
    segment: tuple[int, int] = (50, 50)  # the shortest and the longest
    repeats: bool = True  # a segment's samples are drawn with replacement
    balance: float = 0  # a stream is drawn in proportion to its size to this power
    reset: float = 1  # else the change of stream is unannounced
    alone: float = 0  # the state is reset before every sample
    runs: float = 0  # classes come in runs
    mixed: float = 0  # of a row: some or all of its samples are other streams'
    outliers: float = 0  # up to half of the samples belong to no class
    in_order: float = 0  # the samples come in time order

    @property
    def batch_size(self) -> int:
        return self.rows * self.length


# Real streams change without notice, repeat a class, and carry other users' samples and outliers.
REAL_STREAMS = EpisodeConfig(
    rows=3,
    length=100,
    segment=(5, 80),
    repeats=False,
    balance=0.25,
    reset=0.6,
    alone=0.05,
    runs=0.1,
    mixed=0.14,
    outliers=0.06,
)
# A true order has its own runs and drift, which take longer segments to show.
TIMED_STREAMS = replace(REAL_STREAMS, in_order=0.95, segment=(20, 200), reset=0.75, mixed=0.07)


class EpisodeSampler:
    def __init__(self, samples: Samples, config: EpisodeConfig) -> None:
        self.x, self.labels, self.config = samples.x, samples.labels, config
        self.streams = list(samples.rows_by_stream.values())
        self.classes = int(samples.labels.max()) + 1
        self.sizes, self.rows = samples.sizes, samples.rows
        self.starts = np.cumsum(self.sizes) - self.sizes
        shares = np.cumsum(self.sizes.astype(float) ** config.balance)
        self.cumulative = shares / shares[-1]

    def __call__(self, rng: np.random.Generator) -> Episodes:
        config, total = self.config, self.config.batch_size
        rows, streams, segments = np.empty((3, total), np.int64)
        fresh, outlier = np.zeros((2, total), bool)
        at = 0
        while at < total:
            # Mixing lasts a whole row. Short spells would teach a model to expect one always.
            starts_row = at % config.length == 0
            mixed = starts_row and rng.random() < config.mixed
            count = config.length if mixed else int(rng.integers(*config.segment, endpoint=True))
            count = min(count, config.length - at % config.length)
            here = np.arange(at, at + count)
            fresh[at] = starts_row or rng.random() < config.reset
            fresh[here] |= rng.random() < config.alone and not mixed
            streams[here], segments[here] = self._draw_streams(rng, 1), at
            rows[here] = self._segment(rng, self.streams[streams[at]], count)
            if mixed:
                guests = here[rng.random(count) < rng.uniform(0.1, 3)]
                streams[guests] = hosts = self._draw_streams(rng, len(guests))
                rows[guests] = self.rows[self.starts[hosts] + rng.integers(self.sizes[hosts])]
            if rng.random() < config.outliers:
                outlier[here] = rng.random(count) < rng.uniform(0, 0.6)
            at += count
        return Episodes(
            torch.from_numpy(np.asarray(self.x[rows])),
            torch.from_numpy(np.where(outlier, OUTLIER, self.labels[rows])).long(),
            torch.from_numpy(streams),
            torch.from_numpy(np.unique(segments, return_inverse=True)[1]),
            torch.from_numpy(fresh).view(config.rows, config.length),
        )

    def _draw_streams(self, rng: np.random.Generator, count: int) -> Ints:
        return np.searchsorted(self.cumulative, rng.random(count))

    def _segment(self, rng: np.random.Generator, rows: Ints, count: int) -> Ints:
        if rng.random() < self.config.in_order:
            return _stretch(rng, rows, count)
        if rng.random() < self.config.runs:
            # The larger the pool that is sorted, the longer the runs in a stretch of it.
            size = min(len(rows), int(count * np.exp(rng.uniform(0, 3))))
            pool = rng.choice(rows, size, replace=False)
            rank = rng.permutation(self.classes)[self.labels[pool]]
            return _stretch(rng, pool[np.argsort(rank, stable=True)], count)
        return rng.choice(rows, count, replace=self.config.repeats or count > len(rows))


def _stretch(rng: np.random.Generator, rows: Ints, count: int) -> Ints:
    return rows[(rng.integers(len(rows)) + np.arange(count)) % len(rows)]
