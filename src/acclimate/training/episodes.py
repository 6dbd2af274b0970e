"""Drawing training episodes: rows of samples that look like the streams a model will meet."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Ints = NDArray[np.integer[Any]]
JUNK = -1  # the label of a sample that belongs to no class


@dataclass(frozen=True)
class Episodes:
    """E rows of L samples, flattened to N = E L. A row may hold several visits by streams."""

    x: Tensor
    labels: Tensor
    streams: Tensor
    visits: Tensor  # from 0; the samples of one visit share their augmentation
    fresh: Tensor  # E x L: the state is reset before this sample

    def to(self, device: torch.device) -> Self:
        return replace(self, **{name: value.to(device) for name, value in vars(self).items()})


@dataclass(frozen=True)
class Mix:
    """The shape of a batch, and the chance of each kind of visit. The defaults are the paper's."""

    rows: int = 6
    length: int = 50
    visit: tuple[int, int] = (50, 50)  # the shortest and the longest
    repeats: bool = True  # a visit's samples are drawn with replacement
    balance: float = 0  # a stream is drawn in proportion to its size to this power
    reset: float = 1  # else the change of stream is unannounced
    alone: float = 0  # the state is reset before every sample
    runs: float = 0  # classes come in runs
    crowded: float = 0  # of a row: some or all of its samples are other streams'
    littered: float = 0  # up to half of the samples are junk
    recorded: float = 0  # the samples come in time order


class EpisodeSampler:
    def __init__(self, x: NDArray[Any], labels: Ints, streams: Sequence[Ints], mix: Mix) -> None:
        """`streams` holds each stream's rows of `x`, in time order if there is one."""
        self.x, self.labels, self.streams, self.mix = x, labels, streams, mix
        self.classes = int(labels.max()) + 1
        self.sizes = np.array([len(rows) for rows in streams])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.rows = np.concatenate(streams)
        shares = np.cumsum(self.sizes.astype(float) ** mix.balance)
        self.cumulative = shares / shares[-1]

    def __call__(self, rng: np.random.Generator) -> Episodes:
        mix, total = self.mix, self.mix.rows * self.mix.length
        rows, streams, visits = np.empty((3, total), np.int64)
        fresh, junk = np.zeros((2, total), bool)
        at = 0
        while at < total:
            # Crowding lasts a whole row. Short spells would teach a model to expect one always.
            starts_row = at % mix.length == 0
            crowded = starts_row and rng.random() < mix.crowded
            count = mix.length if crowded else int(rng.integers(*mix.visit, endpoint=True))
            count = min(count, mix.length - at % mix.length)
            here = np.arange(at, at + count)
            fresh[at] = starts_row or rng.random() < mix.reset
            fresh[here] |= rng.random() < mix.alone and not crowded
            streams[here], visits[here] = self._draw_streams(rng, 1), at
            rows[here] = self._visit(rng, self.streams[streams[at]], count)
            if crowded:
                guests = here[rng.random(count) < rng.uniform(0.1, 3)]
                streams[guests] = hosts = self._draw_streams(rng, len(guests))
                rows[guests] = self.rows[self.starts[hosts] + rng.integers(self.sizes[hosts])]
            if rng.random() < mix.littered:
                junk[here] = rng.random(count) < rng.uniform(0, 0.6)
            at += count
        return Episodes(
            torch.from_numpy(np.asarray(self.x[rows])),
            torch.from_numpy(np.where(junk, JUNK, self.labels[rows])).long(),
            torch.from_numpy(streams),
            torch.from_numpy(np.unique(visits, return_inverse=True)[1]),
            torch.from_numpy(fresh).view(mix.rows, mix.length),
        )

    def _draw_streams(self, rng: np.random.Generator, count: int) -> Ints:
        return np.searchsorted(self.cumulative, rng.random(count))

    def _visit(self, rng: np.random.Generator, rows: Ints, count: int) -> Ints:
        if rng.random() < self.mix.recorded:
            return _stretch(rng, rows, count)
        if rng.random() < self.mix.runs:
            # The larger the pool that is sorted, the longer the runs in a stretch of it.
            size = min(len(rows), int(count * np.exp(rng.uniform(0, 3))))
            pool = rng.choice(rows, size, replace=False)
            rank = rng.permutation(self.classes)[self.labels[pool]]
            return _stretch(rng, pool[np.argsort(rank, stable=True)], count)
        return rng.choice(rows, count, replace=self.mix.repeats or count > len(rows))


def _stretch(rng: np.random.Generator, rows: Ints, count: int) -> Ints:
    return rows[(rng.integers(len(rows)) + np.arange(count)) % len(rows)]
