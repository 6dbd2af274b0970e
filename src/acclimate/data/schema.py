"""What reading the same kind of data again needs. Saved in the manifest, so a lasting format."""

from typing import Literal

from msgspec import Struct

Kind = Literal["image", "table", "vector", "window"]


class Column(Struct, frozen=True):
    name: str
    type: Literal["number", "category"]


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
