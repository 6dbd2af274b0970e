"""Samples that are rows of named columns: a table's features, or a log's channels."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from acclimate.data.assembly import NEEDED, assemble
from acclimate.data.cells import as_level, without_codes
from acclimate.data.dataset import Codebook, Dataset, Indices
from acclimate.data.labels import spelling_notes, usual_spellings
from acclimate.data.modality import Options
from acclimate.data.schema import Schema
from acclimate.data.scores import NO_PROBABILITY, is_probability
from acclimate.data.scratch import DiskArray
from acclimate.data.table import Block, Table
from acclimate.errors import DataError
from acclimate.messages import quoted


def read_columns(
    table: Table, schema: Schema, options: Options, unfit: Callable[[Dataset], dict[str, str]]
) -> Dataset:
    """In training, `unfit` names the columns to leave out after all, and says why."""
    if not schema.columns:
        why = "".join(f"; {quoted(name)}: {why}" for name, why in list(table.left_out.items())[:5])
        raise DataError(f"{table.source} has no column to learn from{why}")
    columns = Columns(table, schema)
    data = assemble(table, schema, options, columns)
    if options.training and (left_out := unfit(data)):
        table.left_out |= left_out
        kept = tuple(column for column in schema.columns if column.name not in left_out)
        return read_columns(table, structs.replace(schema, columns=kept), options, lambda _: {})
    if not schema.is_format_1:
        data.notes.extend(columns.notes())
    return data


class Columns:
    """Gives float64 with NaN for a missing number, and text with "" for an empty level."""

    def __init__(self, table: Table, schema: Schema) -> None:
        self._columns, self._missing = schema.columns, schema.missing or ()
        self.names = [table.find(column.name, NEEDED) for column in schema.columns]
        self._levels = {c.name: Codebook() for c in schema.columns if not c.is_numeric}
        self._counts = {name: Counter[str]() for name in self._levels}
        self.rows = DiskArray(np.float64, (len(self.names),))  # a level is held as its code
        self.gaps = np.zeros(len(self.names), np.int64)  # missing values, by column
        self.incomplete = bytearray()  # whether a row lacks a value

    def add(self, block: Block) -> None:
        values = np.empty((len(self.names), len(block)))
        for column, name, own in zip(self._columns, self.names, values, strict=True):
            if column.is_numeric:
                own[:] = without_codes(block.numbers(name, self._missing), self._missing)
            else:
                texts, codes = block.convert(name, as_level, "")
                own[:] = self._levels[column.name].codes(texts)[codes]
                for text, count in zip(texts, np.bincount(codes).tolist(), strict=True):
                    self._counts[column.name][text] += count
            if column.type == "score":
                block.blame(~is_probability(own), name, NO_PROBABILITY)
        unusable = ~np.isfinite(values)
        for k in np.flatnonzero(unusable.any(axis=1)):
            block.blame(np.isinf(values[k]), self.names[k], "the value is infinite")
            self.gaps[k] += unusable[k].sum()
        self.incomplete.extend(unusable.any(axis=0).data)
        self.rows.extend(values.T)

    def notes(self) -> Iterator[str]:
        for name, counts in self._counts.items():
            yield from spelling_notes(name, counts, usual_spellings(counts, self._missing))

    def __getitem__(self, positions: Indices) -> dict[str, NDArray[Any]]:
        names = (column.name for column in self._columns)
        columns = dict(zip(names, self.rows[positions].T, strict=True))
        for name, levels in self._levels.items():
            columns[name] = levels.texts()[columns[name].astype(np.intp)]
        return columns
