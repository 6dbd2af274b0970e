"""The forms in which `predict_many` takes its samples."""

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from acclimate.data import Dataset, read_for
from acclimate.data.cells import matching
from acclimate.data.sources.arrays import as_column
from acclimate.errors import DataError
from acclimate.messages import quoted
from acclimate.modalities.base import Batches
from acclimate.model import Model


def batches_of(model: Model, samples: Any) -> tuple[int, Batches]:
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
                return batches_of(model, columns[key])
    count = len(next(iter(columns.values()), ()))
    for name, cells in columns.items():
        if len(cells) != count:
            first = quoted(str(next(iter(columns))))
            raise DataError(
                f"the columns differ in length: {first} has {count:,} values, "
                f"and {quoted(str(name))} has {len(cells):,}"
            )
    return count, model.preprocessor.many(columns)
