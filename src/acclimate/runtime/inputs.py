"""The forms in which many samples, stream ids and labels may be given."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acclimate.data import Dataset, read_for, times_of
from acclimate.data.cells import matching
from acclimate.data.sources.arrays import as_column
from acclimate.errors import DataError, SampleError, SettingError
from acclimate.messages import quoted
from acclimate.modalities.base import Batches
from acclimate.model import Model
from acclimate.runtime.batch import CANNOT_LEARN, label_index, stream_id
from acclimate.runtime.batching import Indices, factorize

Errors = dict[int, str]  # by position


class Prepared(NamedTuple):
    length: int
    prepare: Batches
    times: NDArray[np.float64] | None
    untimed: Errors


def prepared(model: Model, samples: Any) -> Prepared:
    """Columns that include the model's time column have times, as a `Dataset` may."""
    count, prepare = _batches_of(model, samples)
    name, times = model.schema.time, samples.times if isinstance(samples, Dataset) else None
    if name and count and (isinstance(samples, Mapping) or hasattr(samples, "columns")):
        for own in matching(name, list(getattr(samples, "columns", samples)))[:1]:
            if as_column(samples[own]).ndim == 1:  # a window may bring a time for each of its rows
                times = times_of(model.schema, {name: samples[own]})
    untimed = [] if times is None else np.flatnonzero(np.isnan(times)).tolist()
    cause = f"column {quoted(name or '')}: the time is missing or cannot be read"
    return Prepared(count, prepare, times, dict.fromkeys(untimed, cause))


def stream_codes(ids: Sequence[Any] | NDArray[Any]) -> tuple[NDArray[Any], Indices, Errors]:
    """The streams that the ids name, each id's index among them, and why some are unusable."""
    texts, codes, errors = _converted(ids, stream_id, lambda id_: id_ if type(id_) is str else "")
    names, merged = factorize(texts)
    return np.array(names, object), merged[codes], errors


def label_codes(model: Model, labels: Any) -> tuple[NDArray[np.int64] | None, Errors]:
    """Each label's index among the model's or -1 if it is missing, and why some are unusable."""
    if labels is None:
        return None, {}
    indices, codes, errors = _converted(
        labels, partial(label_index, model, optional=True), lambda _: -1
    )
    if errors and not model.learns:
        raise SettingError(CANNOT_LEARN)
    return np.array(indices, np.int64)[codes], errors


def among(errors: Errors, rows: NDArray[Any]) -> Errors:
    """The errors of some rows, by their position in `rows`."""
    return {
        i: errors[row] for i, row in enumerate(rows.tolist() if errors else ()) if row in errors
    }


def _converted(
    cells: Any, convert: Callable[[Any], Any], otherwise: Callable[[Any], Any]
) -> tuple[list[Any], Indices, Errors]:
    """Each distinct cell converted, each cell's index among those, and the cells' errors."""
    try:
        distinct, codes = factorize(cells)
    except TypeError:  # one has no hash, and `convert` will say what it is
        distinct, codes = cells, np.arange(len(cells))
    values, errors = [], {}
    for code, cell in enumerate(distinct):
        try:
            values.append(convert(cell))
        except SampleError as error:
            values.append(otherwise(cell))
            errors[code] = str(error)
    return values, codes, among(errors, codes)


def _batches_of(model: Model, samples: Any) -> tuple[int, Batches]:
    """How many samples there are, and what prepares any of them."""
    preprocessor = model.preprocessor
    if isinstance(samples, Dataset):
        data = read_for(model.schema, samples, labelled=False)
        return len(data), partial(preprocessor.batch, data)
    if isinstance(samples, Mapping):
        return _of_columns(model, {name: as_column(cells) for name, cells in samples.items()})
    if isinstance(samples, str | PathLike):
        raise DataError("expected samples, not a path; `acclimate predict` answers a file")
    if isinstance(samples, Sequence | np.ndarray) or hasattr(samples, "columns"):
        return len(samples), preprocessor.many(samples)
    return preprocessor.as_yielded(samples)


def _of_columns(model: Model, columns: dict[Any, Any]) -> tuple[int, Batches]:
    """As `read` takes a dict: whole samples in `x` or the model's own column, else by column."""
    for name in model.schema.source_column, "x":
        for key in matching(name, list(columns)) if name else ():
            named = any(matching(column.name, [key]) for column in model.schema.columns)
            if not named and model.schema.kind != "table":
                return _batches_of(model, columns[key])
    count = len(next(iter(columns.values()), ()))
    for name, cells in columns.items():
        if len(cells) != count:
            first = quoted(str(next(iter(columns))))
            raise DataError(
                f"the columns differ in length: {first} has {count:,} values, "
                f"and {quoted(str(name))} has {len(cells):,}"
            )
    return count, model.preprocessor.many(columns)
