"""From a table and its schema to a `Dataset`. Fitting and predicting share this path."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data import windows
from acclimate.data.cells import as_id, as_level, listed, matching
from acclimate.data.dataset import Dataset, Origin, Store, Texts
from acclimate.data.inference import first_cell, whole_sample_column
from acclimate.data.numeric import as_array, shaped
from acclimate.data.schema import Schema
from acclimate.data.stores import Columns, ImageColumn
from acclimate.data.table import Table
from acclimate.data.times import read_times
from acclimate.errors import DataError, SampleError

NEEDED = "that the model needs"


def assemble(table: Table, schema: Schema, labelled: bool, left_out: Mapping[str, str]) -> Dataset:
    """A bad cell fails a labelled read. In an unlabelled one it is a fault of its sample."""
    streams = _required_texts(table, schema.stream, "stream")
    labels = _required_texts(table, schema.label, "label") if labelled else None
    store = _store(table, schema)
    identity: dict[str, NDArray[Any]] = {}
    if isinstance(store, ImageColumn) and any(store.paths):
        identity["path"] = np.array(store.paths, object)
    times = None
    if schema.time is not None:
        times, identity["time"] = read_times(table, table.find(schema.time, NEEDED))
    if labelled:
        table.refuse_faults()

    source, numbers = table.source, np.asarray(table.rows)
    data = Dataset(
        schema=schema,
        source=source,
        streams=streams,
        labels=labels,
        origin=Origin(
            store=store,
            place=lambda position: f"{source}, row {numbers[position]}",
            times=times,
            identity=identity,
            faults=table.faults,
        ),
        positions=np.arange(len(table)),
        left_out=left_out,
    )
    return windows.cut(data, schema.window, numbers) if schema.window and table.x is None else data


def vector_of(cell: Any) -> NDArray[Any]:
    """A cell that holds a list of numbers, or such a list written out as in a CSV file."""
    if isinstance(cell, str):
        try:
            return np.array(cell.strip("[] ").split(","), np.float64)
        except ValueError:
            raise SampleError("expected a list of numbers, such as [0.5, 1.5]") from None
    return as_array(cell)


def _required_texts(table: Table, name: str, role: str) -> Texts:
    name = table.find(name, f"for the {role}")
    texts = table.texts(name, as_id)
    table.blame(texts == "", name, f"the {role} is missing")
    return texts


def _store(table: Table, schema: Schema) -> Store:
    if table.x is not None:
        _check_x(table, schema)
        return table.x
    if schema.columns:
        names = [table.find(column.name, NEEDED) for column in schema.columns]
        return Columns(
            {
                column.name: table.numbers(name)
                if column.type == "number"
                else table.texts(name, as_level)
                for column, name in zip(schema.columns, names, strict=True)
            }
        )
    name = _source_column(table, schema)
    if schema.kind == "image":
        return ImageColumn(table.cells(name), table.folder)
    return _vectors(table, name, schema.shape or ())


def _check_x(table: Table, schema: Schema) -> None:
    shape = table.x.shape[1:]
    if schema.kind == "table":
        raise DataError(f"the model takes a table with named columns, but {table.source} has x")
    fits = len(shape) in (2, 3) if schema.kind == "image" else shape == schema.shape
    if not fits or table.x.dtype.kind not in "biuf":
        raise DataError(
            f"{table.source}: x holds {table.x.dtype} samples of shape {shape}, but the model "
            f"takes {schema.kind}s" + (f" of shape {schema.shape}" if schema.shape else "")
        )


def _source_column(table: Table, schema: Schema) -> str:
    """The column that the model knows by name, or else the only one of the right kind."""
    if schema.source_column and matching(schema.source_column, table.names):
        return table.find(schema.source_column, NEEDED)
    roles = (schema.label, schema.stream, schema.time)
    found = whole_sample_column(table, [name for name in table.names if name not in roles])
    if found is None or found[0] != schema.kind:
        raise DataError(
            f"the model takes {schema.kind}s, but {table.source} has no column of them; "
            f"it has {listed(table.names)}"
        )
    return found[1]


def _vectors(table: Table, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    single = getattr(first_cell(table, name), "dtype", None) in ("float16", "float32")
    vectors = np.zeros((len(table), *shape), np.float32 if single else np.float64)
    with np.errstate(over="ignore"):  # what overflows is infinite, which preparing reports
        for row, cell in enumerate(table.cells(name)):
            try:
                vectors[row] = shaped(vector_of(cell), shape)
            except SampleError as error:
                table.fault(row, name, str(error))
    return vectors
