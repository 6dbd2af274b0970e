"""A time column as numbers that order it: as given, or as seconds if it holds dates."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.cells import as_text
from acclimate.data.table import Source, Table
from acclimate.errors import DataError, SampleError
from acclimate.messages import quoted

DAY_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
)
EPOCH = np.datetime64(0, "s")
SURVEYED = 20  # distinct cells that tell whether a column holds dates
_CLOCK = re.compile(r"[ T](?=\d\d?:\d\d)|(?<=\d{4}-\d\d-\d\d)[ T](?=\d\d$)")


class Clock:
    """Reads a time column block by block. What its texts mean is decided for the whole of it."""

    def __init__(self, table: Source, name: str, form: str | None) -> None:
        self.name, self._table, self._form = name, table, form
        self._dated: bool | None = None  # until the first block

    def read(self, block: Table) -> tuple[NDArray[np.float64], Any]:
        """The times to sort by (NaN for a fault), and the cells to show."""
        name, plain = self.name, block.plain(self.name)
        stamps = plain is not None and plain.dtype.kind == "M"
        if self._dated is None:
            self._dated = stamps or holds_dates(self._opening(block))
        if self._form and not stamps:
            times = block.converted(name, partial(_formatted, self._form))
        elif plain is not None and stamps == self._dated:
            times = (plain - EPOCH) / np.timedelta64(1, "s") if stamps else block.numbers(name)
        elif self._dated:
            times = block.converted(name, partial(_seconds, self._day_format))
        else:
            times = block.converted(name, partial(_elapsed, block))
        block.blame(~np.isfinite(times), name, "the time is missing or infinite")
        # Text is shown as written, so that predictions can be joined to their input by it.
        present = (cell for cell in block.cells(name) if cell is not None)
        as_written = plain is None or isinstance(next(present, None), str)
        shown = block.column(name) if as_written else plain
        return np.where(np.isfinite(times), times, np.nan), shown

    @cached_property
    def _day_format(self) -> str:
        texts = self._texts(self._table.blocks([self.name]))
        return _day_format(self._table.source, self.name, texts)

    def _opening(self, first: Table) -> list[str]:
        """The column's first distinct times, however far beyond the first block they lie."""
        found: dict[str, None] = {}
        for blocks in [first], self._table.blocks([self.name]):
            for text in self._texts(blocks):
                found[text] = None
                if len(found) == SURVEYED:
                    return list(found)
        return list(found)

    def _texts(self, blocks: Iterable[Table]) -> Iterator[str]:
        cells = (cell for block in blocks for cell in block.distinct(self.name)[0])
        return filter(None, map(as_text, cells))


def holds_dates(cells: Sequence[Any]) -> bool:
    """Whether most of the first cells are dates, with or without a time of day."""
    days = [_split(text)[0] for text in map(as_text, cells[:SURVEYED]) if text]
    return 2 * sum(any(_day(day, form) for form in DAY_FORMATS) for day in days) > len(days)


def _day_format(source: str, name: str, texts: Iterable[str]) -> str:
    """The format that reads the most days. A tie is an error unless it changes no order."""
    days = list(dict.fromkeys(_split(text)[0] for text in texts))
    counts = {form: sum(bool(_day(day, form)) for day in days) for form in DAY_FORMATS}
    best, *tied = (form for form, count in counts.items() if count == max(counts.values()))
    for day in days if tied and len(days) > 1 else ():
        if _day(day, best) != _day(day, tied[0]):
            raise DataError(
                f"{source}, column {quoted(name)}: {quoted(day)} may be day-first or month-first, "
                "and no other row tells; write dates as 2024-01-31"
            )
    return best


def _split(text: str) -> tuple[str, str]:
    day, *clock = _CLOCK.split(text, maxsplit=1)
    return day.rstrip(", "), clock[0] if clock else "00:00"


@lru_cache(maxsize=4096)
def _day(text: str, form: str) -> date | None:
    with suppress(ValueError):
        return datetime.strptime(text, form).date()
    return None


def _clock(text: str) -> time:
    if text[-2:].upper() in ("AM", "PM"):
        form = "%I:%M:%S%p" if text.count(":") == 2 else "%I:%M%p"
        return datetime.strptime(text.replace(" ", ""), form).time()
    return time.fromisoformat(("0" + text if text[1] == ":" else text).replace(" UTC", "Z"))


def _elapsed(table: Table, cell: Any) -> float:
    with suppress(SampleError):
        return cell.total_seconds() if isinstance(cell, timedelta) else table.number(cell)
    raise SampleError(
        f"{quoted(as_text(cell))} is neither a number nor a date such as 2024-01-31 09:30:00"
    )


def _formatted(form: str, cell: Any) -> float:
    with suppress(ValueError):
        moment = datetime.strptime(as_text(cell), form)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise SampleError(f"{quoted(as_text(cell))} is not a time written as {form}")


def _seconds(day_format: str, cell: Any) -> float:
    text = as_text(cell)
    if not text:
        return math.nan
    day_text, clock_text = _split(text)
    with suppress(ValueError):
        if day := _day(day_text, day_format):
            moment = datetime.combine(day, _clock(clock_text))
            # Never the machine's zone, whose clock changes would open false gaps.
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise SampleError(f"{quoted(text)} is not a date written like the column's others")
