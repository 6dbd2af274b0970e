"""Rows of a table: scaled numbers, flags for missing ones, one-hot categories, and log scores."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec import UNSET, UnsetType
from numpy.typing import NDArray

from acclimate.data.cells import as_level, as_number
from acclimate.data.dataset import Dataset, Indices, Texts, among
from acclimate.data.labels import Vocabulary, spelling, usual_spellings
from acclimate.data.scores import NO_PROBABILITY, is_probability, log_scores
from acclimate.data.sources.arrays import as_column
from acclimate.data.table import MemoryTable
from acclimate.errors import SampleError
from acclimate.messages import natural_sorted, quoted
from acclimate.modalities.base import (
    SURVEYED_SAMPLES,
    Batch,
    Batches,
    Preprocessor,
    by_name,
    spread_out,
)
from acclimate.modalities.ranges import out_of_range
from acclimate.modalities.scaling import Floats, Scaler, why_unusable

MOST_LEVELS = 32
FITTED_ROWS = 200_000
SURPRISING = 0.05


class TablePreprocessor(Preprocessor, frozen=True, tag="table"):
    """A missing number is its column's centre. A rare or unseen level sets no indicator."""

    numbers: tuple[str, ...]
    scaler: Scaler
    flagged: tuple[int, ...]  # indices into `numbers` of the columns that have a flag
    categories: tuple[str, ...]
    levels: tuple[tuple[str, ...], ...]  # for each category; "" is the level of a missing cell
    # Format 1 has none of the fields below, and flags only the columns with gaps in training.
    incomplete: tuple[int, ...] | UnsetType = UNSET  # the numbers with gaps in training
    missing: tuple[str, ...] | UnsetType = UNSET  # texts that mean what an empty cell does
    scores: tuple[str, ...] | UnsetType = UNSET  # columns of probabilities, in the labels' order
    complement: int | UnsetType = UNSET  # the label without a column, which takes the rest

    @classmethod
    def fit(cls, data: Dataset, labels: Sequence[str] | None = None) -> Self:
        chosen = spread_out(len(data), FITTED_ROWS)
        columns = data.raw(chosen)
        numbers = tuple(c.name for c in data.schema.columns if c.type == "number")
        categories = tuple(c.name for c in data.schema.columns if c.type == "category")
        values = _side_by_side(columns, numbers, len(chosen))
        missing = data.schema.missing or ()
        by_label = dict(data.schema.scores or ())
        scores = [by_label[label] for label in labels or by_label] if by_label else []
        commonest = [
            _level_counts(columns[name], missing).most_common(MOST_LEVELS) for name in categories
        ]
        return cls(
            numbers,
            Scaler.fit(values, tail=0.25, knee=1.0),
            tuple(range(len(numbers))),
            categories,
            tuple(tuple(natural_sorted(level for level, _ in counts)) for counts in commonest),
            incomplete=tuple(np.flatnonzero(np.isnan(values).any(axis=0)).tolist()),
            missing=missing,
            scores=tuple(filter(None, scores)) or UNSET,
            complement=scores.index("") if "" in scores else UNSET,
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return (
            len(self.numbers) + len(self.flagged) + sum(map(len, self.levels)) + self.score_count,
        )

    @property
    def numeric(self) -> int:
        return len(self.numbers)

    @property
    def score_count(self) -> int:
        return len(self.scores or ()) + (self.complement is not UNSET)

    @property
    def _numeric(self) -> tuple[str, ...]:
        return self.numbers + (self.scores or ())

    def sample(self, raw: Any) -> NDArray[np.float32]:
        names = self._numeric + self.categories
        cells: list[Any] = by_name(raw, names)
        count = len(self._numeric)
        for k, cell in enumerate(cells):
            try:
                cells[k] = as_number(cell) if k < count else [as_level(cell)]
            except SampleError as error:
                raise SampleError(f"column {quoted(names[k])}: {error}") from None
        prepared, errors = self._encode(np.array([cells[:count]], np.float64), cells[count:])
        if errors:
            raise SampleError(errors[0])
        return prepared[0]

    def many(self, raws: Any) -> Batches:
        names = self._numeric + self.categories
        by_column = isinstance(raws, Mapping) or hasattr(raws, "columns")
        try:
            found = by_name(raws, names) if by_column else []
        except SampleError:
            found = []
        if not found or any(series.ndim > 1 for series in found):  # each sample will say why
            return super().many(raws)
        columns = list(zip(names, map(as_column, found), strict=True))
        count = len(found[0])
        prepared, errors = np.empty((count, *self.shape), np.float32), {}
        for block in MemoryTable("the samples", columns, range(count)).blocks(names):
            numbers = {name: block.numbers(name) for name in self._numeric}
            levels = (block.coded(name, as_level) for name in self.categories)
            values, start = _side_by_side(numbers, self._numeric, len(block)), block.rows[0]
            part, bad = self._encode(values, [texts[codes] for texts, codes in levels])
            prepared[start : start + len(block)] = part
            errors.update({start + row: error for row, error in (bad | block.faults).items()})
        return lambda indices: (prepared[indices], among(errors, indices))

    def _batch(self, data: Dataset, indices: Indices) -> Batch:
        columns = data.raw(indices)
        values = _side_by_side(columns, self._numeric, len(indices))
        return self._encode(values, [columns[name] for name in self.categories])

    def _encode(self, values: Floats, categories: Sequence[Sequence[str] | Texts]) -> Batch:
        count = len(self.numbers)
        # With a spare last column, which takes the slot -1 of unseen levels.
        prepared = np.zeros((len(values), self.shape[0] + 1), np.float32)
        errors: dict[int, str] = {}
        if self.scores:
            values, given = values[:, :count], values[:, count:]
            for row, k in np.argwhere(~is_probability(given)).tolist():
                errors.setdefault(row, f"column {quoted(self.scores[k])}: {NO_PROBABILITY}")
            prepared[:, -1 - self.score_count : -1] = log_scores(given, self.complement)
        if (unusable := ~self.scaler.usable(values)).any():
            missing = np.isnan(values)
            for row, k in np.argwhere(unusable & ~missing).tolist():
                cause = f"{self._column(k)}: {why_unusable(values[row, k])}"
                errors.setdefault(row, cause)
            prepared[:, count : count + len(self.flagged)] = missing[:, list(self.flagged)]
            values = np.where(unusable, self.scaler.centre, values)
        prepared[:, :count] = self.scaler.scale(values)
        rows = np.arange(len(values))
        for cells, slot_of in zip(categories, self._slots, strict=True):
            slots = np.fromiter(map(slot_of.__getitem__, cells), np.intp, len(cells))
            prepared[rows, slots] = 1
        return np.ascontiguousarray(prepared[:, :-1]), errors

    def _column(self, k: int) -> str:
        return f"column {quoted(self.numbers[k])}"

    @cached_property
    def _slots(self) -> list["_Slots"]:
        free = iter(range(len(self.numbers) + len(self.flagged), self.shape[0]))
        return [_Slots({level: next(free) for level in own}, self.missing) for own in self.levels]

    def example(self) -> Any:
        return dict.fromkeys(self._numeric, 0.5) | dict.fromkeys(self.categories, "text")

    def surprises(self, data: Dataset) -> list[str]:
        survey = data.take(spread_out(len(data), SURVEYED_SAMPLES))
        columns = survey.raw(np.arange(len(survey)))
        numbers = (columns[name] for name in self.numbers)
        found = out_of_range(self.scaler, numbers, survey, self._column)
        incomplete = self.flagged if self.incomplete is UNSET else self.incomplete
        for k, name in enumerate(self.numbers):
            if k not in incomplete and (share := np.isnan(columns[name]).mean()) > SURPRISING:
                found.append(
                    f"{share:.0%} of column {quoted(name)} is missing; none was in training"
                )
        for name, slot_of in zip(self.categories, self._slots, strict=True):
            unseen = [cell for cell in columns[name] if slot_of[cell] < 0]
            if (
                len(slot_of) < MOST_LEVELS
                and (share := len(unseen) / len(columns[name])) > SURPRISING
            ):
                found.append(
                    f"{share:.0%} of column {quoted(name)} has values that training never saw, "
                    f"such as {quoted(unseen[0])}"
                )
        return found


class _Slots(dict[str, int]):
    """Each level's indicator, or -1. `Open` and `7.0` find `open` and `7`, if only those fit."""

    def __init__(self, slots: dict[str, int], missing: tuple[str, ...] | UnsetType) -> None:
        super().__init__(slots)
        self._known, self._slots = Vocabulary(list(slots)), [*slots.values(), -1]
        self._missing = None if missing is UNSET else set(map(spelling, missing))
        spellings = Counter(map(_loosely, slots))
        self._loose = {_loosely(k): v for k, v in slots.items() if spellings[_loosely(k)] == 1}

    def __missing__(self, level: str) -> int:
        if self._missing is None:  # format 1
            return self._loose.get(_loosely(level), -1)
        return self._slots[self._known.index("" if spelling(level) in self._missing else level)]


def _level_counts(cells: Sequence[str], missing: Sequence[str]) -> Counter[str]:
    return Counter(map(usual_spellings(Counter(cells), missing).__getitem__, cells))


def _loosely(level: str) -> str:
    return level.casefold().removesuffix(".0")


def _side_by_side(columns: Mapping[str, Any], names: Sequence[str], rows: int) -> Floats:
    return np.array([columns[name] for name in names], np.float64).reshape(len(names), rows).T
