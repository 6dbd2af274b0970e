"""A time column as numbers that order its rows: as given, or as seconds if it holds dates."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, time, timedelta
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from msgspec import UNSET, structs
from numpy.typing import NDArray

from acclimate.data import dates
from acclimate.data.cells import as_number, as_text
from acclimate.data.dataset import Codes, Floats, by_stream
from acclimate.data.dates import DAY, HOUR
from acclimate.data.schema import Schema
from acclimate.data.scratch import Records
from acclimate.data.table import Block
from acclimate.errors import SampleError
from acclimate.messages import quoted

SURVEYED = 40  # distinct cells that tell how a column is written
Parser = Callable[[str], float | None]


class Timeline:
    """Keeps the time column as written, since its meaning is decided for the whole of it."""

    def __init__(self, names: list[str]) -> None:
        self.names = names  # none, one, or a date's and a time of day's
        self._blocks, self._starts = Records(), [0]

    def add(self, block: Block) -> None:
        if not self.names:
            return
        name, kind, cells = self.names[0], type(block), block.columns[self.names[0]]
        if len(self.names) == 2:
            pairs = zip(*(map(as_text, block.cells(each)) for each in self.names), strict=True)
            both = [day and at and f"{day.removesuffix(' 00:00:00')} {at}" for day, at in pairs]
            kind, cells = Block, np.array(both, object)
        # Only ever unpickled by the process that wrote it.
        self._blocks.extend([pickle.dumps(kind({name: cells}, range(len(block)), block.decimal))])
        self._starts.append(self._starts[-1] + len(block))

    def __getitem__(self, positions: NDArray[Any]) -> NDArray[np.object_]:
        """Cells as written, so that predictions can be joined to their input by them."""
        cells = np.empty(len(positions), object)
        blocks = np.searchsorted(self._starts, positions, "right") - 1
        for k in np.unique(blocks).tolist():
            wanted = np.flatnonzero(blocks == k)
            held = self._block(k).cells(self.names[0], positions[wanted] - self._starts[k])
            cells[wanted] = np.fromiter(held, object, len(wanted))
        return cells

    def times(
        self, source: str, schema: Schema, form: str | None, streams: Codes, faults: dict[int, str]
    ) -> tuple[Schema, Floats | None]:
        """The schema with the times' format, and the times. Each NaN among them joins `faults`."""
        if not self.names:
            return schema, None
        schema, parse = self._parser(source, schema, form)
        name, times = self.names[0], np.empty(self._starts[-1])
        for k, start in enumerate(self._starts[:-1]):
            block = self._block(k)
            own = times[start : start + len(block)]
            plain = block.plain(name)
            stamps = plain is not None and plain.dtype.kind == "M"
            if plain is not None and stamps and parse and not form:
                own[:] = (plain - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            elif plain is not None and not stamps and not parse:
                own[:] = plain
            else:
                convert = partial(_seconds, parse, form, block.decimal)
                values, codes = block.convert(name, convert, np.nan)
                own[:] = np.array(values, np.float64)[codes]
            block.blame(unusable := ~np.isfinite(own), name, "the time is missing or infinite")
            own[unusable] = np.nan
            faults |= {start + row: faults.get(start + row, f) for row, f in block.faults.items()}
        if parse:
            _follow_clock(times, streams)
        return schema, times

    def _parser(
        self, source: str, schema: Schema, form: str | None
    ) -> tuple[Schema, Parser | None]:
        """`None` for a column of numbers."""
        blocks = range(len(self._blocks))
        first = list(set(islice(self._texts(blocks), SURVEYED)))
        if known := form or schema.time_format:
            formatted = partial(dates.formatted_seconds, form=known)
            if form or _share(formatted, first) >= 0.9:
                return structs.replace(schema, time_format=known), formatted
        if max(_share(partial(dates.seconds, order=order), first) for order in dates.ORDERS) >= 0.5:
            order, place = schema.date_order or None, f"{source}, column {quoted(self.names[0])}"
            if any(map(dates.needs_order, first)):
                order = dates.date_order(self._texts(blocks), order, place)
            parse = partial(dates.seconds, order=order or "dmy")
            return structs.replace(schema, date_order=order or UNSET), parse
        compact = dates.compact_seconds
        if schema.is_format_1 or _share(compact, first) < 0.9:
            return schema, None
        # A count may pass for dates such as 20240131 at first, but not up to its end.
        return schema, compact if _share(compact, list(self._texts(blocks[-1:]))) >= 0.9 else None

    def _block(self, k: int) -> Block:
        return pickle.loads(self._blocks[k])

    def _texts(self, blocks: range) -> Iterator[str]:
        cells = (cell for k in blocks for cell in self._block(k).distinct(self.names[0])[0])
        return filter(None, map(as_text, cells))


def _share(parse: Parser, texts: list[str]) -> float:
    return sum(parse(text) is not None for text in texts) / max(1, len(texts))


def _seconds(parse: Parser | None, form: str | None, decimal: str, cell: Any) -> float:
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if not (text := as_text(cell)):
        return np.nan
    if parse is None:
        with suppress(SampleError):
            return as_number(cell, decimal)
        raise SampleError(
            f"{quoted(text)} is neither a number nor a time such as 2024-01-31 09:30:00; "
            f"say how it is written with {dates.TIME_FORMAT}"
        )
    typed = isinstance(cell, date | time | np.datetime64)  # so no format applies to it
    if (seconds := dates.seconds(text, "ymd") if typed else parse(text)) is None:
        how = f"as {form}" if form else "like the column's others"
        raise SampleError(f"{quoted(text)} is not a time written {how}; see {dates.TIME_FORMAT}")
    return seconds


def _follow_clock(times: Floats, streams: Codes) -> None:
    """Let each stream's time run on where its clock goes back: at midnight, and in autumn."""
    undated = not np.any((times < -DAY) | (times > 2 * DAY))
    order, lengths = by_stream(streams, None)
    ends, steps = lengths.cumsum(), np.diff(times[order], append=np.inf)
    steps[ends - 1] = np.inf  # after a stream's last row
    rises, falls = (np.bincount(streams[order], ~each) for each in (steps < 0, steps >= 0))
    # Dates that only rise, or only fall, need nothing.
    for stream in np.flatnonzero((falls > 0) & (undated | (rises > 1))):
        rows = order[ends[stream] - lengths[stream] : ends[stream]]
        rows = rows[~np.isnan(times[rows])]
        steps = np.diff(times[rows])
        # Between times of day, a step is forward unless it is under 11 hours back.
        signs = np.sign((steps + 11 * HOUR) % DAY - 11 * HOUR if undated else steps)
        if abs(signs.sum()) <= np.abs(signs).sum() / 3:
            continue  # its rows are in no order, so their times are all that there is to go by
        if signs.sum() < 0:
            rows, steps = rows[::-1], -steps[::-1]
        lost = DAY * (undated & (steps < -HOUR)) + _repeated(times[rows[1:]], steps, undated)
        times[rows[1:]] += np.cumsum(lost)


def _repeated(times: Floats, steps: Floats, undated: bool) -> Floats:
    """The seconds that a clock went back at each step, if that makes it an ordinary step."""
    usual, found = np.sort(np.abs(steps))[3 * len(steps) // 4], np.zeros(len(steps))
    back = (steps <= 0) if HOUR / 2 <= usual <= HOUR and not undated else (steps < 0)
    for k in np.flatnonzero(back & ((times + 3 * HOUR) % DAY < 7 * HOUR)):  # at night
        known = [HOUR] if undated else dates.setbacks(times[k] // 900 * 900)
        found[k] = min((each for each in known if 0 < steps[k] + each <= 3 * usual), default=0)
    return found
