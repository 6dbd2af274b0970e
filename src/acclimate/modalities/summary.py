"""A data set described for people, as plain text."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from acclimate.data.cautions import cautions
from acclimate.data.dataset import Dataset
from acclimate.data.dates import ORDERS
from acclimate.messages import listed, natural_sorted, printable, quoted
from acclimate.modalities import fit_preprocessor


def summary(data: Dataset) -> str:
    lines = [f"{topic:<9}{text}" for topic, text in _facts(data)]
    warnings = [f"warning: {caution}" for caution in cautions(data)]
    return "\n".join([*lines, *([""] if warnings else []), *warnings])


def _facts(data: Dataset) -> Iterator[tuple[str, str]]:
    schema, streams = data.schema, data.rows_by_stream()
    sizes = [len(rows) for rows in streams.values()]
    (_, samples), *details = fit_preprocessor(data).describe(data)
    where = f" in {quoted(schema.source_column)}" if schema.source_column else ""
    yield "source", data.source
    yield "samples", f"{len(data):,} {samples}{where}"
    yield "streams", f"{len(streams):,} in {quoted(schema.stream)}: {listed(list(streams), 8)}"
    yield "", f"{min(sizes):,} to {max(sizes):,} samples each, median {np.median(sizes):,.0f}"
    if data.labels is not None:
        counts = Counter(data.labels)
        missing = f", and {count:,} without one" if (count := counts.pop("", 0)) else ""
        names = listed(natural_sorted(counts))
        yield "labels", f"{len(counts):,} in {quoted(schema.label)}: {names}"
        yield "", f"{min(counts.values()):,} to {max(counts.values()):,} samples each{missing}"
    if schema.time is None:
        yield "time", "none, so training does not take the order of samples for time"
    else:
        form = schema.time_format or (schema.date_order and ORDERS[schema.date_order])
        rate = (
            schema.interval
            and f"a row every {schema.interval:g}; a step over {schema.gap:g} is a gap"
        )
        yield (
            "time",
            ", ".join(
                filter(None, [listed(schema.time_columns), printable(form or ""), rate or ""])
            ),
        )
    yield from details
    if data.left_out:
        yield "unused", listed(list(data.left_out))
