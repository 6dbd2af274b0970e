"""A plan says which sample comes when. It is drawn before any model runs, so rivals share it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

from acclimate.data.samples import Ints


class Condition(IntEnum):
    """What arrives at a step. The first two are scored; the rest only disturb the context."""

    CLEAN = 0
    NOISY = 1
    NOISE = 2  # nothing is left of the sample
    BLANK = 3
    FOREIGN = 4  # a clean sample of another stream
    EARLIER = 5  # a clean sample of this stream, before the scored part


@dataclass(frozen=True)
class Plan:
    """Episodes laid end to end. The context is reset between episodes, and nowhere else."""

    lengths: Ints  # of each episode; the other arrays have one entry a step
    sample: Ints  # counted through the streams, one after another
    condition: Ints
    position: Ints  # from 1; what accuracy is plotted against

    @classmethod
    def of(cls, episodes: Sequence[Ints]) -> Self:
        """Episodes of clean samples, all of them scored."""
        return cls.cut(np.concatenate(episodes), np.array([len(each) for each in episodes]))

    @classmethod
    def cut(cls, sample: Ints, lengths: Ints) -> Self:
        return cls(lengths, sample, np.zeros(len(sample), np.uint8), positions(lengths))

    @property
    def scored(self) -> NDArray[np.bool_]:
        return self.condition <= Condition.NOISY


def starts(lengths: Ints) -> Ints:
    """Where each of these runs begins when they are laid end to end."""
    return np.cumsum(lengths) - lengths


def owners(lengths: Ints) -> Ints:
    """The run that each step belongs to."""
    return np.repeat(np.arange(len(lengths)), lengths)


def positions(lengths: Ints) -> Ints:
    """Each step's place in its run, from 1."""
    return np.arange(1, lengths.sum() + 1) - np.repeat(starts(lengths), lengths)


def pieces(lengths: Ints, size: int) -> Ints:
    """The lengths after cutting each run into pieces of `size`, the short last one kept."""
    counts = -(-lengths // size)
    return np.minimum(size, np.repeat(lengths, counts) - size * (positions(counts) - 1))
