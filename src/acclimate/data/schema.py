"""What reading the same kind of data again needs. Saved in the manifest, so a lasting format."""

from typing import Literal, Self

from msgspec import UNSET, Struct, UnsetType, structs

DateOrder = Literal["dmy", "mdy", "ymd"]


class Column(Struct, frozen=True):
    name: str
    type: Literal["number", "category", "score"]

    @property
    def is_numeric(self) -> bool:
        return self.type != "category"


class Schema(Struct, frozen=True, kw_only=True):
    kind: str  # the tag of a preprocessor in `acclimate.modalities`
    label: str = "label"
    stream: str = "stream"
    time: str | None = None
    window: int | None = None  # rows a window, where windows are cut from a log
    columns: tuple[Column, ...] = ()  # a table's features, or a log's channels
    source_column: str | None = None  # the one column that held whole samples
    shape: tuple[int, ...] | None = None  # of one vector or window
    interval: float | None = None  # a log's time for each row; seconds if the times are dates
    gap: float | None = None  # a longer step than this ends a window
    # Format 1 has none of the fields below.
    missing: tuple[str, ...] | UnsetType = UNSET  # texts that mean what an empty cell does
    # Each label, and the column of its probability; "" for the one that takes the rest.
    scores: tuple[tuple[str, str], ...] | UnsetType = UNSET
    time_of_day: str | UnsetType = UNSET  # a second column, where `time` holds only the date
    text: str | UnsetType = UNSET  # a column of free text, beside a table's `columns`
    # How the training data was written. They decide where a new file does not tell.
    time_format: str | UnsetType = UNSET
    date_order: DateOrder | UnsetType = UNSET
    decimal: str | UnsetType = UNSET

    @property
    def is_format_1(self) -> bool:
        return self.missing is UNSET

    @property
    def time_columns(self) -> list[str]:
        return [name for name in (self.time, self.time_of_day) if isinstance(name, str)]

    def without_time(self) -> Self:
        return structs.replace(self, time=None, time_of_day=UNSET)
