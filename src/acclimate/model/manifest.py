"""What a model knows about itself, apart from its networks."""

from functools import cached_property
from typing import Any

import numpy as np
from msgspec import UNSET, Struct, UnsetType
from numpy.typing import NDArray

from acclimate.data import Schema
from acclimate.modalities import AnyPreprocessor


class HealthConfig(Struct, frozen=True, kw_only=True, dict=True):
    """Where the monitor's state lies, and its thresholds. Tuples have one entry a column."""

    offset: int
    noun: str  # "column" or "channel"
    columns: tuple[str, ...]  # empty for images and embeddings, whose alert names nothing
    recent_decay: float
    past_decay: float
    distance: tuple[float, ...]  # from training's level, without which there is no alert
    least_change: tuple[float, ...]  # from the stream's past, likewise
    change: tuple[float, ...]  # enough by itself
    unexplained_change: tuple[float, ...]  # enough if the other columns do not account for it
    residuals: tuple[tuple[float, ...], ...]  # changes @ residuals is what they leave unexplained
    usual_value: tuple[float, ...]  # the one that repeats most, such as a dry day's rainfall
    # Samples in a row with one value that raise an alert.
    usual_run: tuple[int, ...]
    other_run: tuple[int, ...]
    missing_run: tuple[int, ...]
    may_be_constant: tuple[bool, ...]  # whether some training stream never varied

    @cached_property
    def residual_matrix(self) -> NDArray[np.float32]:
        return np.array(self.residuals, np.float32)


class Manifest(Struct, frozen=True, kw_only=True):
    labels: tuple[str, ...]
    schema: Schema
    preprocessor: AnyPreprocessor
    method: str
    preset: str
    state_size: int  # float32 values a stream; a new stream's are all zero
    backbone: str | None = None
    learns: bool | UnsetType = UNSET  # whether the graph takes labels
    health: HealthConfig | UnsetType = UNSET  # if the graph monitors its streams
    training: dict[str, Any] = {}  # a record for people: settings, validation, choice of method
