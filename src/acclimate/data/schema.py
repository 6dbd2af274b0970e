"""What reading the same kind of data again needs. Saved in the manifest, so a lasting format."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

Kind = Literal["image", "table", "vector", "window"]


class Column(Struct, frozen=True):
    name: str
    type: Literal["number", "category", "score"]


class Schema(Struct, frozen=True, kw_only=True):
    kind: Kind
    label: str = "label"
    stream: str = "stream"
    time: str | None = None
    window: int | None = None  # rows a window, where windows are cut from a log
    columns: tuple[Column, ...] = ()  # a table's features, or a log's channels
    source_column: str | None = None  # the one column that held the images or vectors
    shape: tuple[int, ...] | None = None  # of one vector or window
    interval: float | None = None  # a log's usual step in time; seconds if the times are dates
    gap: float | None = None  # a longer step than this ends a window
    # Format 1 has none of the fields below.
    missing: tuple[str, ...] | UnsetType = UNSET  # texts that mean what an empty cell does
    # Each label, and the column of its probability; "" for the one that takes the rest.
    scores: tuple[tuple[str, str], ...] | UnsetType = UNSET
    time_format: str | UnsetType = UNSET
