"""A time column as numbers that order it: as given, or as seconds if it holds dates."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.cells import as_text, quoted
from acclimate.data.table import Table
from acclimate.errors import DataError, SampleError

DAY_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
)
EPOCH = np.datetime64(0, "s")
_CLOCK = re.compile(r"[ T](?=\d\d?:\d\d)")


def read_times(table: Table, name: str) -> tuple[NDArray[np.float64], NDArray[Any]]:
    """The times to sort by (NaN for a fault), and the times to show."""
    plain = table.plain(name)
    if plain is None:
        shown = table.texts(name)
        texts = list(dict.fromkeys(shown))
        day_format = _day_format(table.source, name, texts) if holds_dates(texts) else None
        convert = partial(_seconds, day_format) if day_format else partial(_elapsed, table)
        times = table.converted(name, convert, np.array(np.nan))
    else:
        dated = plain.dtype.kind == "M"
        times = (plain - EPOCH) / np.timedelta64(1, "s") if dated else table.numbers(name)
        # Text is shown as written, so that predictions can be joined to their input by it.
        shown = table.texts(name) if isinstance(next(table.cells(name)), str) else plain
    table.blame(~np.isfinite(times), name, "the time is missing or infinite")
    return np.where(np.isfinite(times), times, np.nan), shown


def holds_dates(cells: Sequence[Any]) -> bool:
    """Whether most of the first cells are dates, with or without a time of day."""
    days = [_split(text)[0] for text in map(as_text, cells[:20]) if text]
    return 2 * sum(any(_day(day, form) for form in DAY_FORMATS) for day in days) > len(days)


def _day_format(source: str, name: str, texts: Sequence[str]) -> str:
    """The format that reads the most days. A tie is an error unless it changes no order."""
    days = list(dict.fromkeys(_split(text)[0] for text in texts if text))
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
