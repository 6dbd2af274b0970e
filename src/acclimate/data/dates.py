"""Dates and times of day as seconds. dateutil parses them, once it is told what comes first."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from acclimate.data.schema import DateOrder
from acclimate.errors import DataError
from acclimate.messages import quoted

ORDERS: dict[DateOrder, str] = {"dmy": "day-first", "mdy": "month-first", "ymd": "year-first"}
TIME_FORMAT = "--time-format (time_format= in Python)"
HOUR, DAY = 3600, 86_400
LONGEST = 80  # characters
_NO_DAY = datetime(1, 1, 1)
_FIELDS = re.compile(r"(?<![\d:./-])(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")  # 31/01/24
_CLOCK = re.compile(
    r"(?<![\d:+.-])([01]?\d|2[0-4]):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?![\d.:])(\s*[ap]\.?m\b)?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+]?[\d.,]+")
_COMPACT = re.compile(r"((?:19|20)\d{6})(?:(\d\d)(?:(\d\d)(?:(\d\d)\.?(\d*))?)?)?")
_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_DOTTED_CLOCK = re.compile(r"(?<=\d )\d\d?(\.\d\d){1,2}$")  # 23.50, in Finland and Denmark


def seconds(text: str, order: DateOrder) -> float | None:
    """Since 1970 or, for a time of day or a duration, since its start."""
    if len(text) > LONGEST or (_NUMBER.fullmatch(text) and text.count(".") != 2):
        return None
    if duration := _DURATION.fullmatch(text):
        days, hours, minutes, rest = map(float, duration.groups("0"))
        return DAY * days + HOUR * hours + 60 * minutes + rest
    text = _DOTTED_CLOCK.sub(lambda clock: clock[0].replace(".", ":"), text)
    if not (clock := _CLOCK.search(text)):
        return _parsed(text, order)
    # Rows differ mostly in their clock. Parsing the rest once a day is some 20 times sooner.
    hour, minute, second, half = clock.groups("")
    start = _parsed(f"{text[: clock.start()]}1:00{half}{text[clock.end() :]}", order)
    hours = (int(hour) % 12 if half else int(hour)) - 1
    since = HOUR * hours + 60 * int(minute) + float(second.replace(",", ".") or 0)
    return None if start is None else start + since


def compact_seconds(text: str) -> float | None:
    """As `seconds`, for 20240131 and any of its hour, minute, second and fraction."""
    if not (found := _COMPACT.fullmatch(text)):
        return None
    day, hour, minute, second, fraction = found.groups("00")
    return seconds(f"{day} {hour}:{minute}:{second}.{fraction or 0}", "ymd")


@cache
def setbacks(moment: float) -> set[float]:
    """The seconds by which the clocks of any zone have just gone back, at this local time."""
    local = datetime(1970, 1, 1) + timedelta(seconds=min(max(moment, 0), 2**33))
    again = local.replace(fold=1)
    return {(zone.utcoffset(local) - zone.utcoffset(again)).total_seconds() for zone in _zones()}


def formatted_seconds(text: str, form: str) -> float | None:
    """As `seconds`, for text in the format of `strptime`. `%Z` passes over any zone's letters."""
    if zones := re.findall(r"(?<![A-Z])[A-Z]{3,5}(?![A-Z])", text):  # strptime knows only UTC's
        form = form.replace("%Z", zones[-1])
    with suppress(ValueError, re.error):
        moment = datetime.strptime(text, form)
        return _timestamp(moment if re.search("%[YyGcx]", form) else moment.replace(1970))
    return None


def is_date(text: str) -> bool:
    """Whether a text has a day, a month and a year."""
    whole = len(re.findall(r"\d+|[A-Za-z]{3,}", text)) >= 3 and re.search(r"\d{4}|[-/.]\d\d", text)
    return bool(whole) and any(seconds(text, order) is not None for order in ("mdy", "dmy"))


def needs_order(text: str) -> bool:
    return bool(_FIELDS.search(text))


def date_order(texts: Iterable[str], saved: DateOrder | None, place: str) -> DateOrder | None:
    """The order that reads the most dates like 01/02/03; in a tie, the saved one or an error.

    `None` if it makes no difference.
    """
    days = list({found[0]: None for found in map(_FIELDS.search, texts) if found})
    read = {order: [_parsed(day, order) for day in days] for order in ORDERS}
    lost = {order: read[order].count(None) for order in ORDERS}
    best = [order for order in ORDERS if lost[order] == min(lost.values())]
    if not days:
        return saved
    # Few write a short year first, so that is in question only if it makes for fewer years.
    fields = [re.findall(r"\d+", day) for day in days]
    unlikely = len({each[0] for each in fields}) >= len({each[2] for each in fields})
    if "ymd" in best[1:] and saved != "ymd" and unlikely:
        best.remove("ymd")
    if best[:2] == ["dmy", "mdy"] and saved != "mdy" and all("." in day for day in days):
        best.remove("mdy")  # with points, the day comes first
    if saved in best and (saved == "ymd" or "ymd" not in best):
        return saved
    if len(best) == 1:
        return best[0]
    for day, one, other in zip(days, read[best[0]], read[best[-1]], strict=True):
        if one != other and len(days) > 1:
            raise DataError(
                f"{place}: {quoted(day)} may be {' or '.join(ORDERS[order] for order in best)}, "
                f"and no other row tells; give {TIME_FORMAT}, such as %d/%m/%Y"
            )
    return None


@lru_cache(maxsize=1 << 15)
def _parsed(text: str, order: DateOrder) -> float | None:
    from dateutil import parser

    fields = _FIELDS.search(text)
    first = {"dayfirst": order == "dmy", "yearfirst": order == "ymd"} if fields else {}
    text = re.sub(r"(GMT|UTC)(?=[-+]\d)", "", text)  # which dateutil would take as POSIX does
    with suppress(ValueError, ArithmeticError):
        moment = parser.parse(text, default=_NO_DAY, tzinfos=_offset, **first)
        if fields:  # dateutil swaps those that do not fit the order
            given = dict(zip(order, map(int, fields.group(1, 3, 4)), strict=True))
            if (moment.day, moment.month) != (given["d"], given["m"]):
                return None
        if moment.date() == _NO_DAY.date() and _CLOCK.match(text):
            return _timestamp(moment.replace(1970))
        return _timestamp(moment) if moment.year > 1 else None
    return None


@cache
def _zones() -> list[Any]:
    return list(map(ZoneInfo, available_timezones()))


def _offset(zone: str | None, offset: int | None) -> int | None:
    if zone and offset is None:
        raise ValueError("a zone's letters can mean several offsets")
    return offset


def _timestamp(moment: datetime) -> float:
    # Never the machine's zone, whose clock changes would open false gaps.
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
