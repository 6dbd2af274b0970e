"""From a source and its schema to a `Dataset`. Fitting and predicting share this path.

It goes block by block, and keeps in memory only each row's stream, label and time.
"""

from array import array
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
from msgspec import UNSET
from numpy.typing import NDArray

from acclimate.data import windows
from acclimate.data.cells import as_id, matching
from acclimate.data.dataset import Codebook, Dataset, Origin, Store, Texts
from acclimate.data.inference import first_cell, whole_sample_column
from acclimate.data.labels import usual_spellings
from acclimate.data.numeric import as_array, shaped
from acclimate.data.schema import Schema
from acclimate.data.spools import SpooledArray, SpooledCells
from acclimate.data.stores import Columns, ImageColumn
from acclimate.data.table import Source, Table
from acclimate.data.times import Clock
from acclimate.errors import DataError, SampleError
from acclimate.messages import listed, quoted

NEEDED = "that the model needs"
VECTORS = 256  # converted at a time


def assemble(
    table: Source, schema: Schema, labelled: bool, left_out: Mapping[str, str], strict: bool = True
) -> Dataset:
    """A bad cell fails a labelled read. In an unlabelled one it is a fault of its sample."""
    source = table.source
    stream = _Ids(table, schema.stream, "stream")
    label = _Ids(table, schema.label, "label") if labelled else None
    if table.x is not None:
        _check_x(table, schema)
    features = [table.find(c.name, NEEDED) for c in schema.columns if table.x is None]
    clock = (
        None
        if schema.time is None
        else Clock(table, table.find(schema.time, NEEDED), schema.time_format or None)
    )

    columns, times, shown = Columns(schema.columns), array("d"), SpooledCells()
    numbers = SpooledArray(np.int64)
    faults: dict[int, str] = {}
    for block in table.blocks([*(role.name for role in (stream, label, clock) if role), *features]):
        stream.add(block)
        if label:
            label.add(block)
        if features:
            columns.add(block, features)
        if clock:
            seconds, cells = clock.read(block)
            times.frombytes(seconds.tobytes())
            shown.extend(cells)
        faults |= {len(numbers) + row: fault for row, fault in block.faults.items()}
        numbers.extend(block.rows)
    if not len(numbers):
        raise table.empty()

    store = columns if features else _whole_samples(table, schema, faults)
    identity: dict[str, Store] = {}
    if isinstance(store, ImageColumn) and store.has_paths:
        identity["path"] = store.paths
    if clock:
        identity["time"] = shown
    if labelled and strict and faults:
        row = min(faults)
        more = f" ({len(faults):,} rows have faults)" if len(faults) > 1 else ""
        raise DataError(f"{source}, row {numbers.item(row)}, {faults[row]}{more}")

    data = Dataset.of(
        schema=schema,
        source=source,
        names=stream.book.texts(),
        codes=np.asarray(stream.codes),
        labels=label.texts(schema) if label else None,
        times=np.asarray(times) if clock else None,
        origin=Origin(
            store=store,
            place=lambda position: f"{source}, row {numbers.item(position)}",
            identity=identity,
            faults=faults,
        ),
        left_out=left_out,
    )
    if schema.window and features:
        return windows.cut(data, schema.window, columns.rows, numbers, strict)
    return data


def vector_of(cell: Any) -> NDArray[Any]:
    """A cell that holds a list of numbers, or such a list written out as in a CSV file."""
    if isinstance(cell, str):
        try:
            return np.array(cell.strip("[] ").split(","), np.float64)
        except ValueError:
            raise SampleError("expected a list of numbers, such as [0.5, 1.5]") from None
    return as_array(cell)


class _Ids:
    """The column of streams or of labels, in which only a label may be missing."""

    def __init__(self, table: Source, name: str, role: str) -> None:
        self.name, self._role = table.find(name, f"for the {role}"), role
        self.book, self.codes = Codebook(), array("i")

    def add(self, block: Table) -> None:
        texts, codes = block.coded(self.name, as_id)
        if self._role == "stream":
            block.blame((texts == "")[codes], self.name, "the stream is missing")
        self.codes.frombytes(self.book.recode(texts, codes).tobytes())

    def texts(self, schema: Schema) -> Texts:
        texts = self.book.texts()
        if schema.missing is not UNSET:
            counts = dict(zip(texts, np.bincount(self.codes), strict=True))
            usual = usual_spellings(counts, schema.missing)
            texts = np.array([usual[text] for text in texts], object)
        return texts[np.asarray(self.codes)]


def _whole_samples(table: Source, schema: Schema, faults: dict[int, str]) -> Store:
    if table.x is not None:
        return table.x
    name = _source_column(table, schema)
    if schema.kind == "image":
        return ImageColumn(table.cells(name), table.folder)
    return _vectors(table, name, schema.shape or (), faults)


def _check_x(table: Source, schema: Schema) -> None:
    shape = table.x.shape[1:]
    if schema.kind == "table":
        raise DataError(f"the model takes a table with named columns, but {table.source} has x")
    fits = len(shape) in (2, 3) if schema.kind == "image" else shape == schema.shape
    if not fits or table.x.dtype.kind not in "biuf":
        raise DataError(
            f"{table.source}: x holds {table.x.dtype} samples of shape {shape}, but the model "
            f"takes {schema.kind}s" + (f" of shape {schema.shape}" if schema.shape else "")
        )


def _source_column(table: Source, schema: Schema) -> str:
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


def _vectors(table: Source, name: str, shape: tuple[int, ...], faults: dict[int, str]) -> Store:
    single = getattr(first_cell(table, name), "dtype", None) in ("float16", "float32")
    vectors = SpooledArray(np.float32 if single else np.float64, shape)
    cells = table.cells(name)
    while some := list(islice(cells, VECTORS)):
        block = np.zeros((len(some), *shape), vectors.dtype)
        with np.errstate(over="ignore"):  # what overflows is infinite, which preparing reports
            for row, cell in enumerate(some):
                try:
                    block[row] = shaped(vector_of(cell), shape)
                except SampleError as error:
                    faults.setdefault(len(vectors) + row, f"column {quoted(name)}: {error}")
        vectors.extend(block)
    return vectors
