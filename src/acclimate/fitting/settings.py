"""A user's choices for `fit` and `assess`, checked before any work starts."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import nn

from acclimate.data import Dataset
from acclimate.data.dataset import labels_of
from acclimate.errors import DataError, SettingError
from acclimate.training.recipe import PRESETS, Recipe, fast_recipe, paper_recipe

MOST_CLASSES = 10_000
FEWEST_SHARED_STEPS = 100


@dataclass(frozen=True, kw_only=True)
class Settings:
    seed: int = 0
    steps: int | None = None
    preset: str = "fast"
    augment: bool = True
    encoder: nn.Module | None = None
    backbone: str | None = None
    includes_current: bool = False
    device: str | None = None
    checkpoints: Path | None = None

    def check(self, data: Dataset) -> None:
        if self.preset not in PRESETS:
            raise SettingError(f"the preset is one of {', '.join(PRESETS)}, not {self.preset!r}")
        if self.steps is not None and self.steps < 1:
            raise SettingError(f"steps must be at least 1, not {self.steps}")
        if not 0 <= self.seed < 2**63:
            raise SettingError(f"the seed must be from 0 to 2**63 - 1, not {self.seed}")
        if self.preset == "paper" and (self.backbone or self.encoder is not None):
            raise SettingError(
                "the paper preset has its own networks: drop the backbone or encoder"
            )
        if self.includes_current and self.preset != "paper":
            raise SettingError(
                "includes_current is for the paper preset; the fast one always reads the "
                "current sample beside the past"
            )
        if data.schema.kind != "image" and (self.backbone or self.preset == "paper"):
            what = "a backbone" if self.backbone else "the paper preset"
            raise SettingError(f"{what} is for images, and {data.source} has none")
        classes = len(set(labels_of(data)))
        if not 2 <= classes <= MOST_CLASSES:
            raise DataError(
                f"{data.source}: a classifier needs 2 to {MOST_CLASSES:,} classes, and the label "
                f"{data.schema.label!r} has {classes:,}"
            )

    def recipe(self, data: Dataset, dimensions: int, ranks: int = 1) -> Recipe:
        if self.preset == "paper":
            recipe = replace(paper_recipe(len(data)), includes_current=self.includes_current)
        else:
            recipe = fast_recipe(len(data), dimensions, timed=data.schema.time is not None)
        # Each rank adds a batch to every step, so fewer steps see as many samples.
        shared = min(recipe.steps, max(math.ceil(recipe.steps / ranks), FEWEST_SHARED_STEPS))
        return replace(recipe if self.augment else recipe.plain(), steps=self.steps or shared)

    def shared(self) -> dict[str, Any]:
        """What all ranks must have alike. The encoder's weights are taken from rank 0."""
        own = {"device", "checkpoints", "encoder"}
        weights = self.encoder.state_dict() if isinstance(self.encoder, nn.Module) else {}
        shapes = {name: getattr(each, "shape", None) for name, each in weights.items()}
        return {k: v for k, v in vars(self).items() if k not in own} | {"encoder": shapes}
