"""A data set described for people, as plain text."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from acclimate.data.cautions import cautions
from acclimate.data.dataset import Dataset
from acclimate.messages import listed, natural_sorted, quoted
from acclimate.modalities import ImagePreprocessor, fit_preprocessor
from acclimate.modalities.table import MOST_LEVELS

SHOWN_COLUMNS = 30


def summary(data: Dataset) -> str:
    lines = [f"{topic:<9}{text}" for topic, text in _facts(data)]
    warnings = [f"warning: {caution}" for caution in cautions(data)]
    return "\n".join([*lines, *([""] if warnings else []), *warnings])


def _facts(data: Dataset) -> Iterator[tuple[str, str]]:
    schema, streams = data.schema, data.rows_by_stream()
    sizes = [len(rows) for rows in streams.values()]
    yield "source", data.source
    yield "samples", f"{len(data):,} {_samples(data)}"
    yield "streams", f"{len(streams):,} in {quoted(schema.stream)}: {listed(list(streams), 8)}"
    yield "", f"{min(sizes):,} to {max(sizes):,} samples each, median {np.median(sizes):,.0f}"
    if data.labels is not None:
        counts = Counter(data.labels)
        names = listed(natural_sorted(counts))
        yield "labels", f"{len(counts):,} in {quoted(schema.label)}: {names}"
        yield "", f"{min(counts.values()):,} to {max(counts.values()):,} samples each"
    if schema.time is None:
        yield "time", "none, so training does not take the order of samples for time"
    elif schema.interval is None:
        yield "time", quoted(schema.time)
    else:
        rate = f"a row every {schema.interval:g}; a step over {schema.gap:g} is a gap"
        yield "time", f"{quoted(schema.time)}, {rate}"
    if schema.kind == "table":
        for k, line in enumerate(_columns(data)):
            yield "" if k else "columns", line
    elif schema.columns:
        yield "channels", listed([column.name for column in schema.columns], SHOWN_COLUMNS)
    if data.left_out:
        yield "unused", listed(list(data.left_out))


def _samples(data: Dataset) -> str:
    prepared = fit_preprocessor(data)
    column = data.schema.source_column
    where = f" in {quoted(column)}" if column else ""
    if isinstance(prepared, ImagePreprocessor):
        size = "{} x {}".format(*prepared.native_size) if prepared.native_size else "mixed sizes"
        colour = "grey" if prepared.channels == 1 else "colour"
        return f"{colour} images of {size}{where}, used at {prepared.height} x {prepared.width}"
    if data.schema.kind == "window":
        return "windows of {} channels x {} steps".format(*prepared.shape)
    if data.schema.kind == "vector":
        return f"vectors of {prepared.shape[0]:,} numbers{where}"
    return f"rows of {len(data.schema.columns):,} features"


def _columns(data: Dataset) -> Iterator[str]:
    columns = list(data.raw(np.arange(len(data))).items())
    width = max(len(quoted(name)) for name, _ in columns[:SHOWN_COLUMNS])
    for name, cells in columns[:SHOWN_COLUMNS]:
        numeric = cells.dtype.kind == "f"
        present = cells[~np.isnan(cells) if numeric else cells != ""]
        if numeric and len(present):
            constant = present.min() == present.max()
            text = f"number, {present.min():g} to {present.max():g}"
        else:
            levels = natural_sorted(set(present))
            constant = len(levels) < 2
            text = f"category: {listed(levels, 5)}"
            text += f" (the commonest {MOST_LEVELS} are used)" if len(levels) > MOST_LEVELS else ""
        text += ", constant" if constant else ""
        text += f", {len(cells) - len(present):,} missing" if len(present) < len(cells) else ""
        yield f"{quoted(name):<{width}}  {text}"
    if rest := Counter(column.type for column in data.schema.columns[SHOWN_COLUMNS:]):
        yield "and " + ", ".join(f"{count:,} more of type {kind}" for kind, count in rest.items())
