"""What a model knows about itself, apart from its networks."""

from typing import Any

from msgspec import UNSET, Struct, UnsetType

from acclimate.data import Schema
from acclimate.modalities import AnyPreprocessor


class Manifest(Struct, frozen=True, kw_only=True):
    labels: tuple[str, ...]
    schema: Schema
    preprocessor: AnyPreprocessor
    method: str
    preset: str
    state_size: int  # float32 values a stream; a new stream's are all zero
    backbone: str | None = None
    learns: bool | UnsetType = UNSET  # whether the graph takes labels
    training: dict[str, Any] = {}  # a record for people: settings, validation, choice of method
