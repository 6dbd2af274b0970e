"""Many samples with their streams and labels, in any of the forms in which they may be given."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data import Dataset, read_for, times_of
from acclimate.data.cells import matching
from acclimate.data.dataset import factorize
from acclimate.data.sources.arrays import as_column, column_names
from acclimate.errors import DataError, SampleError, SettingError
from acclimate.messages import listed, quoted
from acclimate.modalities.base import Batches, is_frame
from acclimate.model import Model
from acclimate.runtime.batch import CANNOT_LEARN, Batch, label_index, stream_id
from acclimate.runtime.batching import Indices, Schedule
from acclimate.runtime.engine import Engine
from acclimate.runtime.prediction import Predictions

Errors = dict[int, str]  # by position
Keys = Callable[[Indices, NDArray[Any]], dict[int, str]]  # of some rows, given them prepared


class Inputs:
    """`streams` is one id, one for each sample, or `None` for those of a `Dataset`."""

    def __init__(self, model: Model, samples: Any, streams: Any, labels: Any) -> None:
        self.count, self._prepare = _batches_of(model, samples)
        if isinstance(streams, str | int):
            streams = [streams] * self.count
        own = streams is None
        ids, codes = (
            (samples.names, samples.codes) if own else self._distinct(streams, "stream ids")
        )
        texts, bad = _converted(ids, stream_id, lambda id_: id_ if type(id_) is str else "")
        names, merged = factorize(texts)  # since 7 and "7" are one stream
        self.names, self.codes = np.array(names, object), codes if own else merged[codes]
        self.usable_names = [text for code, text in enumerate(texts) if code not in bad]
        self._errors = _among(bad, codes)

        self._times = _times(model, samples, self.codes)
        if self._times is not None:
            cause = f"column {listed(model.schema.time_columns)}: the time is missing or unreadable"
            self._errors |= dict.fromkeys(np.flatnonzero(np.isnan(self._times)).tolist(), cause)

        self._labels = None
        if labels is not None:
            cells, codes = self._distinct(labels, "labels")
            indices, bad = _converted(
                cells, partial(label_index, model, optional=True), lambda _: -1
            )
            if bad and not model.learns:
                raise SettingError(CANNOT_LEARN)
            self._labels = np.array(indices, np.int64)[codes]
            self._errors |= _among(bad, codes)

    def answer(
        self, engine: Engine, keys: Keys | None, receive: Callable[[Indices, Predictions], None]
    ) -> None:
        """Commit the samples in batches, and pass on each one's rows and answers, one at a time."""
        lock = Lock()

        def answer_batch(rows: Indices) -> None:
            x, errors = self._prepare(rows)
            batch = Batch(
                self.names[self.codes[rows]],
                x,
                _among(self._errors, rows) | errors,
                keys(rows, x) if keys else {},
                np.ones(len(rows), bool),
                None if self._labels is None else self._labels[rows],
            )
            answers = engine.answer(batch)
            with lock:
                receive(rows, answers)

        Schedule(self.codes, self._times).run(engine.model, engine.threads, answer_batch)

    def one_each(self, cells: Any, what: str) -> list[Any]:
        """As a list with a cell for each sample, and `None` for what pandas holds as missing."""
        if isinstance(cells, str):
            raise DataError(f"the {what} are a list with one for each sample, not one text")
        cells = as_column(cells) if hasattr(cells, "__array__") else cells
        cells = cells.tolist() if hasattr(cells, "tolist") else list(cells)
        if len(cells) != self.count:
            raise DataError(f"there are {self.count} samples and {len(cells)} {what}")
        return cells

    def _distinct(self, cells: Any, what: str) -> tuple[Any, Indices]:
        cells = self.one_each(cells, what)
        try:
            return factorize(cells)
        except TypeError:  # one has no hash, and converting it will say what it is
            return cells, np.arange(len(cells))


def _converted(
    cells: Any, convert: Callable[[Any], Any], otherwise: Callable[[Any], Any]
) -> tuple[list[Any], Errors]:
    values, errors = [], {}
    for position, cell in enumerate(cells):
        try:
            values.append(convert(cell))
        except SampleError as error:
            values.append(otherwise(cell))
            errors[position] = str(error)
    return values, errors


def _among(errors: Errors, rows: NDArray[Any]) -> Errors:
    """The errors of some rows, by their position in `rows`."""
    positions = rows.tolist() if errors else ()
    return {i: errors[row] for i, row in enumerate(positions) if row in errors}


def _times(model: Model, samples: Any, codes: Indices) -> NDArray[np.float64] | None:
    if isinstance(samples, Dataset):
        return samples.times
    if not is_frame(samples) or not len(codes):
        return None
    for name in model.schema.time_columns if model.schema.window else ():
        for own in matching(name, column_names(samples)):
            if np.ndim(as_column(samples[own])[0]):  # a time for each row of a window
                return None
    return times_of(model.schema, samples, codes.tolist())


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
    if isinstance(samples, Sequence | np.ndarray) or is_frame(samples):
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
