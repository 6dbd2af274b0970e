"""What vectors and windows share: one shape, scaled feature by feature or channel by channel."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.dataset import Dataset, Floats, Indices
from acclimate.data.numeric import as_array, shaped
from acclimate.errors import SampleError
from acclimate.modalities.base import (
    SURVEYED_SAMPLES,
    Batch,
    Batches,
    Preprocessor,
    by_name,
    is_frame,
    spread_out,
)
from acclimate.modalities.ranges import out_of_range
from acclimate.modalities.scaling import Scaler, why_unusable

FITTED_VALUES, SURVEYED_VALUES = 4_000_000, 250_000


class ArrayPreprocessor(Preprocessor, frozen=True):
    scaler: Scaler
    columns: tuple[str, ...] = ()  # the names that a dict may give its values under

    def sample(self, raw: Any) -> NDArray[np.float32]:
        if self.columns and is_frame(raw):
            raw = self._from_columns(by_name(raw, self.columns))
        values = shaped(as_array(raw), self.shape).T.astype(np.float64)
        if not self.scaler.usable(values).all():
            raise SampleError(self._cause(values))
        return np.ascontiguousarray(self.scaler.scale(values).T)

    def many(self, raws: Any) -> Batches:
        numeric = type(raws) in (np.ndarray, np.memmap) and raws.dtype.kind in "biuf"
        if numeric and raws.shape[1:] == self.shape:
            return lambda indices: self._scaled(np.asarray(raws[indices]))
        return super().many(raws)

    def surprises(self, data: Dataset) -> list[str]:
        most = min(SURVEYED_SAMPLES, math.ceil(SURVEYED_VALUES / math.prod(self.shape)))
        chosen = spread_out(len(data), most)
        chosen = np.delete(chosen, list(data.faults(chosen)))  # those hold no real values
        if not len(chosen):
            return []
        columns = np.moveaxis(self._raw(data, chosen), 1, 0)
        return out_of_range(self.scaler, columns, data.take(chosen), self._name)

    def _batch(self, data: Dataset, indices: Indices) -> Batch:
        return self._scaled(self._raw(data, indices))

    def _raw(self, data: Dataset, indices: Indices) -> NDArray[Any]:
        raw = data.raw(indices)
        names = [column.name for column in data.schema.columns]
        if names and self.columns:
            raw = raw[:, [names.index(name) for name in self.columns]]
        return raw

    def _scaled(self, raw: NDArray[Any]) -> Batch:
        values = np.moveaxis(raw, 1, -1).astype(np.float64)
        usable = self.scaler.usable(values).all(axis=tuple(range(1, values.ndim)))
        errors = {k: self._cause(values[k]) for k in np.flatnonzero(~usable).tolist()}
        values[~usable] = 0
        return np.ascontiguousarray(np.moveaxis(self.scaler.scale(values), -1, 1)), errors

    def _cause(self, values: Floats) -> str:
        index = np.argwhere(~self.scaler.usable(values))[0].tolist()
        step = f", step {index[0]}" if len(index) > 1 else ""
        return f"{self._name(index[-1])}{step}: {why_unusable(values[tuple(index)])}"

    def _name(self, k: int) -> str:
        raise NotImplementedError

    def _from_columns(self, columns: list[Any]) -> Any:
        raise NotImplementedError


def fit_scaler(data: Dataset) -> Scaler:
    most = max(256, FITTED_VALUES // math.prod(data.schema.shape or ()))
    values = np.moveaxis(data.raw(spread_out(len(data), most)), 1, -1)
    # Wide quantiles, since signals rest much of the time and embeddings are often sparse.
    return Scaler.fit(values.reshape(-1, values.shape[-1]), tail=0.05, knee=4.0)
