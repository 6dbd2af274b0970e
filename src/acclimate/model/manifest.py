"""What a model knows about itself, apart from its networks."""

from typing import Any

from msgspec import Struct

from acclimate.data import AnyPreprocessor, Schema


class Manifest(Struct, frozen=True, kw_only=True):
    labels: tuple[str, ...]
    schema: Schema
    preprocessor: AnyPreprocessor
    method: str
    preset: str
    state_size: int  # float32 values a stream; a new stream's are all zero
    backbone: str | None = None
    training: dict[str, Any] = {}  # a record for people: settings, validation, choice of method
