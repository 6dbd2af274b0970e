"""From a table and its schema to a `Dataset`, in one pass. Fitting and predicting share it.

Only each row's stream, label and time stay in memory.
"""

from array import array
from typing import Any, Protocol

import numpy as np
from msgspec import structs

from acclimate.data.cells import as_id
from acclimate.data.dataset import Codebook, Dataset, Origin, Store
from acclimate.data.labels import with_usual_labels
from acclimate.data.modality import Options
from acclimate.data.schema import Schema
from acclimate.data.scratch import DiskArray
from acclimate.data.table import Block, Table
from acclimate.data.timeline import Timeline
from acclimate.errors import DataError
from acclimate.messages import quoted

NEEDED = "that the model needs"


class Collector(Store, Protocol):
    """Takes its columns from each block in turn, and then gives raw samples by position.

    It may have an `identity`, as `Origin` does.
    """

    names: list[str]

    def add(self, block: Block) -> None: ...


def assemble(
    table: Table, schema: Schema, options: Options, samples: Collector | None = None
) -> Dataset:
    """Without `samples`, they are the table's `x`."""
    stream = _Ids(table.find(schema.stream, "for the stream"))
    label = _Ids(table.find(schema.label, "for the label")) if options.labelled else None
    timeline = Timeline([table.find(name, NEEDED) for name in schema.time_columns])
    parts: list[Any] = [part for part in (stream, label, timeline, samples) if part is not None]
    numeric = [
        table.find(c.name, NEEDED) for c in schema.columns if samples is not None and c.is_numeric
    ]

    decimal, numbers = options.decimal, DiskArray(np.int64)
    faults: dict[int, str] = {}
    for block in table.blocks(list(dict.fromkeys(name for part in parts for name in part.names))):
        decimal = decimal or table.decimal_mark(
            block, numeric + timeline.names, schema.decimal or None
        )
        block.decimal = decimal or "."
        for part in parts:
            part.add(block)
        faults |= {len(numbers) + row: fault for row, fault in block.faults.items()}
        numbers.extend(block.rows)
    if not len(numbers):
        raise table.empty()

    codes = np.asarray(stream.codes)
    for row in np.flatnonzero(codes == stream.book.get("", -1)).tolist():
        faults.setdefault(row, f"column {quoted(stream.names[0])}: the stream is missing")
    schema, times = timeline.times(table.source, schema, options.time_format, codes, faults)
    if options.strict and faults:
        row = min(faults)
        more = f" ({len(faults):,} rows have faults)" if len(faults) > 1 else ""
        raise DataError(f"{table.source}, row {numbers[row]}, {faults[row]}{more}")

    if options.training and decimal in (".", ","):
        schema = structs.replace(schema, decimal=decimal)
    source, identity = table.source, getattr(samples, "identity", {})
    data = Dataset.of(
        schema=schema,
        source=source,
        names=stream.book.texts(),
        codes=codes,
        labels=None,
        times=times,
        origin=Origin(
            store=table.x if samples is None else samples,
            place=lambda position: f"{source}, row {numbers[position]}",
            identity=identity if times is None else identity | {"time": timeline},
            faults=faults,
            numbers=numbers,
        ),
        notes=list(table.notes),
        left_out=table.left_out,
    )
    if label is None:
        return data
    return with_usual_labels(data, label.book.texts(), np.asarray(label.codes), options.strict)


class _Ids:
    """The column of streams or of labels."""

    def __init__(self, name: str) -> None:
        self.names, self.book, self.codes = [name], Codebook(), array("i")

    def add(self, block: Block) -> None:
        texts, codes = block.convert(self.names[0], as_id, "")
        self.codes.frombytes(self.book.codes(texts)[codes].tobytes())
