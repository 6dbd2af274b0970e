"""Windows of channels x time: cut from a sensor log, or given as `x`."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from msgspec import structs

from acclimate.data.assembly import assemble
from acclimate.data.cells import matching
from acclimate.data.channels import unfit_channels
from acclimate.data.columns import read_columns
from acclimate.data.dataset import Dataset
from acclimate.data.inference import feature_columns
from acclimate.data.modality import Options
from acclimate.data.numeric import as_array, shaped
from acclimate.data.schema import Schema
from acclimate.data.table import Table
from acclimate.data.windows import cut
from acclimate.errors import DataError, SampleError
from acclimate.messages import listed, quoted
from acclimate.modalities.arrays import ArrayPreprocessor, fit_scaler
from acclimate.modalities.base import checked_x


class WindowPreprocessor(ArrayPreprocessor, frozen=True, kw_only=True, tag="window"):
    array_form: ClassVar[str] = "windows are float, N x channels x time"

    length: int

    @classmethod
    def holds_array(cls, x: Any) -> bool:
        return len(x.shape) == 3 and x.dtype.kind == "f"

    @classmethod
    def holds_rows(cls, schema: Schema) -> bool:
        return bool(schema.window)

    @classmethod
    def infer(cls, table: Table, schema: Schema, names: list[str]) -> Schema:
        if table.x is not None:
            return structs.replace(schema, shape=table.x.shape[1:])
        return structs.replace(schema, columns=feature_columns(table, names, schema.missing or ()))

    @classmethod
    def read(cls, table: Table, schema: Schema, options: Options) -> Dataset:
        if table.x is not None:
            if schema.window and not matching(schema.time or "", table.names):
                schema = schema.without_time()  # windows that are cut already need no rows' times
            fits = table.x.shape[1:] == schema.shape
            return assemble(checked_x(table, schema, fits), schema, options)
        if not schema.window:
            raise DataError(f"the model takes windows as x, but {table.source} is a table")
        return cut(read_columns(table, schema, options, unfit_channels), schema.window, options)

    @classmethod
    def fit(cls, data: Dataset, **settings: Any) -> Self:
        columns = tuple(column.name for column in data.schema.columns)
        return cls(fit_scaler(data), columns, length=(data.schema.shape or ())[-1])

    def describe(self, data: Dataset) -> Iterator[tuple[str, str]]:
        yield "samples", "windows of {} channels x {} steps".format(*self.shape)
        if self.columns:
            yield "channels", listed(self.columns, 30)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.scaler.centre), self.length

    def _name(self, k: int) -> str:
        return f"channel {quoted(self.columns[k]) if self.columns else k}"

    def _from_columns(self, columns: list[Any]) -> Any:
        channels = []
        for name, cells in zip(self.columns, columns, strict=True):
            try:
                channels.append(shaped(as_array(cells), (self.length,)))
            except SampleError as error:
                raise SampleError(f"column {quoted(name)}: {error}") from None
        return np.stack(channels)
