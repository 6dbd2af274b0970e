"""Rows of a table: scaled numbers, flags for missing ones, one-hot categories, tokens, scores."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec import UNSET, UnsetType, structs
from numpy.typing import NDArray

from acclimate.data.assembly import assemble
from acclimate.data.cells import as_level, as_number, without_codes
from acclimate.data.columns import read_columns
from acclimate.data.dataset import Dataset, Floats, Indices, Store
from acclimate.data.inference import feature_columns, only_text
from acclimate.data.labels import Vocabulary, spelling, usual_spellings
from acclimate.data.modality import Options
from acclimate.data.schema import Schema
from acclimate.data.scores import NO_PROBABILITY, is_probability, log_scores
from acclimate.data.sources.arrays import as_column
from acclimate.data.table import Block, Table
from acclimate.errors import DataError, SampleError
from acclimate.messages import counted, listed, natural_sorted, quoted
from acclimate.modalities.base import (
    SURVEYED_SAMPLES,
    Batch,
    Batches,
    Preprocessor,
    by_name,
    is_frame,
    spread_out,
)
from acclimate.modalities.ranges import out_of_range
from acclimate.modalities.scaling import Scaler, why_unusable
from acclimate.modalities.text import TextColumn, TextPreprocessor

MOST_LEVELS = 32
FITTED_ROWS = 200_000
SHOWN_COLUMNS = 30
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
    text: TextPreprocessor | UnsetType = UNSET

    @classmethod
    def holds_rows(cls, schema: Schema) -> bool:
        return not schema.window

    @classmethod
    def infer(cls, table: Table, schema: Schema, names: list[str]) -> Schema:
        features = feature_columns(table, names, schema.missing or ())
        columns = features + schema.columns
        if schema.text:
            text = None if columns else schema.text
        else:
            text = None if schema.columns else only_text(table, names, features)
        if not text:
            return structs.replace(schema, columns=columns)
        table.left_out |= {column.name: "it is constant" for column in features}
        table.left_out.pop(text, None)
        return structs.replace(schema, kind="text", source_column=text, text=UNSET)

    @classmethod
    def read(cls, table: Table, schema: Schema, options: Options) -> Dataset:
        if table.x is not None:
            raise DataError(f"the model takes a table with named columns, but {table.source} has x")
        data = read_columns(table, schema, options, _row_numbers)
        if not schema.text:
            return data
        own, texts = data.origin, assemble(table, schema, options, TextColumn(table, schema)).origin
        store = _WithText(own.store, schema.text, texts.store)
        return replace(
            data, origin=replace(own, store=store, faults={**texts.faults, **own.faults})
        )

    @classmethod
    def fit(cls, data: Dataset, labels: Sequence[str] | None = None, **settings: Any) -> Self:
        chosen, schema = spread_out(len(data), FITTED_ROWS), data.schema
        columns, missing = data.raw(chosen), schema.missing or ()
        numbers = tuple(c.name for c in schema.columns if c.type == "number")
        categories = tuple(c.name for c in schema.columns if c.type == "category")
        values = np.reshape([columns[name] for name in numbers], (len(numbers), len(chosen))).T
        commonest = [
            _levels(columns[name], missing).most_common(MOST_LEVELS) for name in categories
        ]
        by_label = dict(schema.scores or ())
        scores = [by_label[label] for label in labels or by_label] if by_label else []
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
            text=TextPreprocessor.fit(data) if schema.text else UNSET,
        )

    def describe(self, data: Dataset) -> Iterator[tuple[str, str]]:
        yield "samples", f"rows of {counted(len(self.numbers + self.categories), 'feature')}"
        shown, rest = data.schema.columns[:SHOWN_COLUMNS], data.schema.columns[SHOWN_COLUMNS:]
        columns, width = data.raw(np.arange(len(data))), max(len(quoted(c.name)) for c in shown)
        for k, column in enumerate(shown):
            text = _described(columns[column.name], self.missing or ())
            yield "" if k else "columns", f"{quoted(column.name):<{width}}  {column.type}{text}"
        if counts := Counter(column.type for column in rest).items():
            yield "", "and " + ", ".join(f"{count:,} more of type {kind}" for kind, count in counts)
        if self.text:
            (_, texts), encoder = self.text.describe(data)
            yield "text", f"{quoted(self.text.column)}: {texts}"
            yield encoder

    @property
    def shape(self) -> tuple[int, ...]:
        indicators = len(self.flagged) + sum(map(len, self.levels))
        tokens = self.text.length if self.text else 0
        return (len(self.numbers) + indicators + tokens + self.score_count,)

    @property
    def numeric(self) -> int:
        return len(self.numbers)

    @property
    def score_count(self) -> int:
        return len(self.scores or ()) + (self.complement is not UNSET)

    def example(self) -> Any:
        words = self.categories + self._texts
        return {name: "text" if name in words else 0.5 for name in self._names + self._texts}

    def sample(self, raw: Any) -> NDArray[np.float32]:
        cells, count = by_name(raw, self._names + self._texts), len(self._names)
        for k, convert in enumerate(self._converters):
            try:
                cells[k] = convert(cells[k])
            except SampleError as error:
                raise SampleError(f"{self._column(k)}: {error}") from None
        prepared, errors = self._encode(np.array([cells[:count]], np.float64), cells[count:], {})
        if errors:
            raise SampleError(errors[0])
        return prepared[0]

    def many(self, raws: Any) -> Batches:
        names = self._names + self._texts
        try:
            columns = list(map(as_column, by_name(raws, names))) if is_frame(raws) else []
        except SampleError:
            columns = []
        if not columns or any(cells.ndim > 1 for cells in columns):  # each sample will say why
            return super().many(raws)
        named = list(zip(names, columns, strict=True))
        return lambda indices: self._prepare({name: cells[indices] for name, cells in named})

    def _batch(self, data: Dataset, indices: Indices) -> Batch:
        return self._prepare(data.raw(indices))

    def _prepare(self, columns: dict[str, NDArray[Any]]) -> Batch:
        block = Block(columns, range(len(columns[self._names[0]])))
        cells = np.empty((len(self._names), len(block)))
        for own, name, convert in zip(cells, self._names, self._converters, strict=True):
            if isinstance(convert, _Slot):
                slots, codes = block.convert(name, convert, -1)
                own[:] = np.array(slots)[codes]
            else:
                own[:] = block.numbers(name, self.missing or ())
        return self._encode(cells.T, columns[self.text.column] if self.text else (), block.faults)

    def _encode(self, cells: Floats, texts: Iterable[Any], errors: dict[int, str]) -> Batch:
        """Rows with a number for each of `_names`, which for a category is its level's slot."""
        count, scored = len(self.numbers), len(self._names) - len(self.scores or ())
        values = without_codes(cells[:, :count], self.missing or ())
        # With a spare last column, which takes the slot -1 of unseen levels.
        prepared = np.zeros((len(cells), self._width + 1), np.float32)
        if (unusable := ~self.scaler.usable(values)).any():
            missing = np.isnan(values)
            for row, k in np.argwhere(unusable & ~missing).tolist():
                errors.setdefault(row, f"{self._column(k)}: {why_unusable(values[row, k])}")
            prepared[:, count : count + len(self.flagged)] = missing[:, list(self.flagged)]
            values = np.where(unusable, self.scaler.centre, values)
        prepared[:, :count] = self.scaler.scale(values)
        if self.categories:
            prepared[np.arange(len(cells))[:, None], cells[:, count:scored].astype(np.intp)] = 1
        if self.text:
            tokens, faults = self.text._each(texts, len(cells))
            prepared[:, : -1 - self.score_count][:, -self.text.length :] = tokens
            for row, fault in faults.items():
                errors.setdefault(row, f"column {quoted(self.text.column)}: {fault}")
        if self.scores:
            for row, k in np.argwhere(~is_probability(cells[:, scored:])).tolist():
                errors.setdefault(row, f"{self._column(scored + k)}: {NO_PROBABILITY}")
            prepared[:, -1 - self.score_count : -1] = log_scores(cells[:, scored:], self.complement)
        return np.ascontiguousarray(prepared[:, :-1]), errors

    def _number(self, cell: Any) -> float:
        return cell if type(cell) is float else as_number(cell, ".", self.missing or ())

    def _column(self, k: int) -> str:
        return f"column {quoted(self._names[k])}"

    @cached_property
    def _names(self) -> tuple[str, ...]:
        return self.numbers + self.categories + (self.scores or ())

    @cached_property
    def _texts(self) -> tuple[str, ...]:
        return (self.text.column,) if self.text else ()

    @cached_property
    def _width(self) -> int:
        return self.shape[0]

    @cached_property
    def _converters(self) -> list[Callable[[Any], float]]:
        """For each column, what gives a cell's number, or the slot of its level's indicator."""
        first, slots = len(self.numbers) + len(self.flagged), []
        for levels in self.levels:
            slots.append(_Slot(levels, first, self.missing))
            first += len(levels)
        numbers: list[Any] = [self._number]
        return numbers * len(self.numbers) + slots + numbers * len(self.scores or ())

    def surprises(self, data: Dataset) -> list[str]:
        chosen = spread_out(len(data), SURVEYED_SAMPLES)
        survey = data.take(np.delete(chosen, list(data.faults(chosen))))  # those have errors
        if not len(survey):
            return []
        columns = survey.raw(np.arange(len(survey)))
        found = out_of_range(self.scaler, map(columns.get, self.numbers), survey, self._column)
        incomplete = self.flagged if self.incomplete is UNSET else self.incomplete
        for k, name in enumerate(self.numbers):
            if k not in incomplete and (share := np.isnan(columns[name]).mean()) > SURPRISING:
                found.append(f"{share:.0%} of {self._column(k)} is missing; none was in training")
        for k, levels in enumerate(self.levels, len(self.numbers)):
            unseen = [cell for cell in columns[self._names[k]] if self._converters[k](cell) < 0]
            if len(levels) < MOST_LEVELS and (share := len(unseen) / len(survey)) > SURPRISING:
                found.append(
                    f"{share:.0%} of {self._column(k)} has values that training never saw, "
                    f"such as {quoted(unseen[0])}"
                )
        return found


@dataclass(frozen=True)
class _WithText:
    columns: Store
    name: str
    texts: Store

    def __getitem__(self, positions: Indices) -> dict[str, NDArray[Any]]:
        return self.columns[positions] | {self.name: np.fromiter(self.texts[positions], object)}


class _Slot:
    """Gives the place of a cell's indicator in a row, or -1."""

    def __init__(
        self, levels: Sequence[str], first: int, missing: Sequence[str] | UnsetType
    ) -> None:
        self._slots = {level: slot for slot, level in enumerate(levels, first)}
        self._places, self._known = [*self._slots.values(), -1], Vocabulary(levels)
        self._missing = None if missing is UNSET else set(map(spelling, missing))

    def __call__(self, cell: Any) -> int:
        if (level := as_level(cell)) in self._slots:
            return self._slots[level]
        if self._missing is not None:
            return self._places[
                self._known.index("" if spelling(level) in self._missing else level)
            ]
        # Format 1 takes the only level that differs by its case or a final .0.
        loose = level.casefold().removesuffix(".0")
        found = [k for own, k in self._slots.items() if own.casefold().removesuffix(".0") == loose]
        return found[0] if len(found) == 1 else -1


def _row_numbers(data: Dataset) -> dict[str, str]:
    """The columns that count the rows of the whole table, under any name."""
    if len(data) < 20 or len(data.names) < 2 or len(data.schema.columns) < 2:
        return {}
    rows = spread_out(len(data), SURVEYED_SAMPLES)
    return {
        name: "it is id-like, and only counts the rows"
        for name, cells in data.raw(rows).items()
        if cells.dtype.kind == "f" and np.array_equal(cells - cells[0], rows - rows[0])
    }


def _levels(cells: Sequence[str], missing: Sequence[str]) -> Counter[str]:
    return Counter(map(usual_spellings(Counter(cells), missing).__getitem__, cells))


def _described(cells: Any, missing: Sequence[str]) -> str:
    if cells.dtype.kind == "f":
        present = cells[~np.isnan(cells)]
        lacking, constant = len(cells) - len(present), len(present) and np.ptp(present) == 0
        text = f", {present.min():g} to {present.max():g}" if len(present) else ""
    else:
        levels = _levels(cells, missing)
        lacking, constant = levels.pop("", 0), len(levels) < 2
        text = f": {listed(natural_sorted(levels), 5)}"
        text += f" (the commonest {MOST_LEVELS} are used)" if len(levels) > MOST_LEVELS else ""
    return text + (", constant" if constant else "") + (f", {lacking:,} missing" if lacking else "")
