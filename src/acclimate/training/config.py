"""All that decides a training, and the two presets."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import nn

from acclimate.errors import SettingError
from acclimate.training.episodes import REAL_STREAMS, TIMED_STREAMS, EpisodeConfig


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """The defaults are the fast preset's."""

    seed: int = 0
    steps: int | None = None  # by default, from the number and the shape of the samples
    augment: bool = True
    encoder: nn.Module | None = None  # a user's own
    device: str | None = None
    checkpoints: Path | None = None

    preset: str = "fast"
    episodes: EpisodeConfig = REAL_STREAMS
    learning_rate: float = 3e-3
    muon_rate: float | None = 0.04  # without it, Adam trains every weight
    weight_decay: float = 0.025
    largest_gradient: float = 2
    cosine: bool = False  # else a short warm-up, a plateau and a long linear decay
    validations: int = 4
    keep_best: bool = False  # by the worst validation stream; else the last step's weights

    # Of the paper's networks.
    includes_current: bool = False
    context_channels: int = 12
    filters: int = 128

    def __post_init__(self) -> None:
        if self.steps is not None and self.steps < 1:
            raise SettingError(f"steps must be at least 1, not {self.steps}")
        if not 0 <= self.seed < 2**63:
            raise SettingError(f"the seed must be from 0 to 2**63 - 1, not {self.seed}")
        if self.preset == "paper" and self.encoder is not None:
            raise SettingError("the paper preset has its own networks: drop the encoder")
        if self.includes_current and self.preset != "paper":
            raise SettingError(
                "includes_current is for the paper preset; the fast one always reads the "
                "current sample beside the past"
            )

    @staticmethod
    def of(preset: str = "fast", *, timed: bool = False, **choices: Any) -> "TrainConfig":
        """A preset with some fields changed. `timed` says that the streams' order is time."""
        if preset not in PRESETS:
            raise SettingError(f"the preset is one of {', '.join(PRESETS)}, not {preset!r}")
        config = replace(PRESETS[preset], **choices)
        if preset == "paper":
            return replace(config, augment=False)
        return replace(config, episodes=TIMED_STREAMS) if timed else config

    def shared(self) -> dict[str, Any]:
        """What decides the result, wherever it runs. An encoder counts by its weights' shapes."""
        weights = self.encoder.state_dict() if isinstance(self.encoder, nn.Module) else {}
        shapes = {name: getattr(each, "shape", None) for name, each in weights.items()}
        return vars(self) | {"encoder": shapes, "device": None, "checkpoints": None}


PRESETS = {
    "fast": TrainConfig(),
    "paper": TrainConfig(
        preset="paper",
        augment=False,
        episodes=EpisodeConfig(),
        learning_rate=1e-4,
        muon_rate=None,
        weight_decay=0,
        largest_gradient=math.inf,
        cosine=True,
        validations=20,
        keep_best=True,
    ),
}
