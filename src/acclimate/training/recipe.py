"""The presets: how long, how fast and on what episodes a model trains."""

import math
from dataclasses import dataclass, replace
from typing import Self

from acclimate.training.episodes import Mix

PRESETS = ("fast", "paper")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    preset: str
    steps: int
    mix: Mix
    learning_rate: float
    muon_rate: float | None = None  # without it, Adam trains every weight
    weight_decay: float = 0
    largest_gradient: float = math.inf
    cosine: bool = False  # else a short warm-up, a plateau and a long linear decay
    augment: bool = False
    validations: int = 1
    keep_best: bool = False  # by the worst validation stream; else the last step's weights
    includes_current: bool = False
    context_channels: int = 12  # of the paper's networks
    filters: int = 128  # of the paper's networks

    def plain(self) -> Self:
        """Every sample exactly as it was given: no augmentation, and no junk among them."""
        return replace(self, augment=False, mix=replace(self.mix, littered=0))

    def timeless(self) -> Self:
        """For a model without memory: time order tells it nothing, and narrows its batches."""
        if not self.mix.recorded:
            return self
        return replace(self, mix=replace(REAL_STREAMS, littered=self.mix.littered))

    def rate_factor(self, step: int) -> float:
        done = step / self.steps
        if self.cosine:
            return (1 + math.cos(math.pi * done)) / 2
        return min((step + 1) / (0.05 * self.steps), 1, (1 - done) / 0.7)


def paper_recipe(samples: int, rows: int = 6) -> Recipe:
    mix = Mix(rows=rows)
    return Recipe(
        preset="paper",
        steps=200 * math.ceil(samples / (mix.rows * mix.length)),
        mix=mix,
        learning_rate=1e-4,
        cosine=True,
        validations=20,
        keep_best=True,
    )


# Real streams change without notice, repeat a class, and carry other users' samples and junk.
REAL_STREAMS = Mix(
    rows=3,
    length=100,
    visit=(5, 80),
    repeats=False,
    balance=0.25,
    reset=0.6,
    alone=0.05,
    runs=0.1,
    crowded=0.14,
    littered=0.06,
)
# A true order has its own runs and drift, which take longer visits to show.
TIMED_STREAMS = replace(REAL_STREAMS, recorded=0.95, visit=(20, 200), reset=0.75, crowded=0.07)
STEPS_PER_ROOT_SAMPLE = {"image": 18, "window": 12, "vector": 4}


def fast_recipe(samples: int, dimensions: int, timed: bool) -> Recipe:
    """For `samples` samples, each an array with that many `dimensions`."""
    kind = ("vector", "window", "image")[dimensions - 1]
    return Recipe(
        preset="fast",
        steps=max(100, round(STEPS_PER_ROOT_SAMPLE[kind] * math.sqrt(samples))),
        mix=TIMED_STREAMS if timed else REAL_STREAMS,
        learning_rate=3e-3,
        muon_rate=0.04,
        weight_decay=0.025,
        largest_gradient=2,
        augment=True,
        validations=4,
    )
