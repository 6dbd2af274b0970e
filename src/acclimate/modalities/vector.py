"""Vectors, such as embeddings: the rows of `x`, or a column of lists."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar, Self

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from acclimate.data.assembly import assemble
from acclimate.data.dataset import Dataset, Indices
from acclimate.data.modality import Options
from acclimate.data.numeric import as_array, shaped
from acclimate.data.schema import Schema
from acclimate.data.scratch import DiskArray
from acclimate.data.table import Block, Table
from acclimate.errors import DataError, SampleError
from acclimate.messages import quoted
from acclimate.modalities.arrays import ArrayPreprocessor, fit_scaler
from acclimate.modalities.base import checked_x, source_column

VECTORS = 256  # converted at a time
_LIST_TEXT = re.compile(r"\[[-+\d.eE\s]+(,[-+\d.eE\s]+)+\]")


class VectorPreprocessor(ArrayPreprocessor, frozen=True, tag="vector"):
    array_form: ClassVar[str] = "features are float, N x F"

    @classmethod
    def holds_array(cls, x: Any) -> bool:
        return len(x.shape) == 2 and x.dtype.kind in "biuf"

    @classmethod
    def holds_cell(cls, cell: Any) -> bool:
        if isinstance(cell, list | tuple | np.ndarray):
            return len(cell) > 0 and isinstance(cell[0], int | float | np.number)
        return isinstance(cell, str) and bool(_LIST_TEXT.fullmatch(cell.strip()))

    @classmethod
    def infer(cls, table: Table, schema: Schema, names: list[str]) -> Schema:
        if (name := schema.source_column) is None:
            return structs.replace(schema, shape=table.x.shape[1:])
        try:
            return structs.replace(schema, shape=_vector(*table.head(name, 1)).shape)
        except SampleError as error:
            raise DataError(f"{table.source}, column {quoted(name)}: {error}") from None

    @classmethod
    def read(cls, table: Table, schema: Schema, options: Options) -> Dataset:
        if table.x is not None:
            fits = table.x.shape[1:] == schema.shape
            return assemble(checked_x(table, schema, fits), schema, options)
        return assemble(table, schema, options, _Vectors(table, schema))

    @classmethod
    def fit(cls, data: Dataset, **settings: Any) -> Self:
        column = data.schema.source_column
        return cls(fit_scaler(data), (column,) if column else ())

    def describe(self, data: Dataset) -> Iterator[tuple[str, str]]:
        yield "samples", f"vectors of {self.shape[0]:,} numbers"

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.scaler.centre),)

    def _name(self, k: int) -> str:
        return f"feature {k}"

    def _from_columns(self, columns: list[Any]) -> Any:
        return columns[0]


class _Vectors:
    def __init__(self, table: Table, schema: Schema) -> None:
        self.names = [source_column(table, schema)]
        single = any(getattr(c, "dtype", None) == "float32" for c in table.head(self.names[0], 1))
        self._rows = DiskArray(np.float32 if single else np.float64, schema.shape or ())

    def add(self, block: Block) -> None:
        waiting = []
        for row, cell in enumerate(block.cells(self.names[0])):
            try:
                vector = shaped(_vector(cell), self._rows.shape[1:])
            except SampleError as error:
                vector = np.zeros(self._rows.shape[1:])
                block.fault(row, self.names[0], str(error))
            waiting.append(vector)
            if len(waiting) == VECTORS or row == len(block) - 1:
                with np.errstate(over="ignore"):  # that is infinite, which preparing reports
                    self._rows.extend(waiting)
                waiting = []

    def __getitem__(self, positions: Indices) -> NDArray[Any]:
        return self._rows[positions]


def _vector(cell: Any) -> NDArray[Any]:
    """A cell that holds a list of numbers, or such a list written out as in a CSV file."""
    if not isinstance(cell, str):
        return as_array(cell)
    with suppress(ValueError):
        return np.array(cell.strip("[] ").split(","), np.float64)
    raise SampleError("expected a list of numbers, such as [0.5, 1.5]")
