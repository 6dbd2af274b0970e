"""What every preprocessor offers."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from threading import Lock
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray
from PIL.ImageFile import ImageFile

from acclimate.data.cells import folded, matching
from acclimate.data.dataset import Dataset, Indices
from acclimate.errors import SampleError
from acclimate.messages import listed

SURVEYED_SAMPLES = 5000

Batch = tuple[NDArray[Any], dict[int, str]]
Batches = Callable[[Indices], Batch]


class Preprocessor(Struct, frozen=True, dict=True, tag_field="kind"):
    """Saved in the manifest, so the fields of its subclasses are a lasting format."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one prepared sample."""
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32)

    @property
    def numeric(self) -> int:
        """How many leading entries of a sample's first axis are scaled measurements."""
        return self.shape[0]

    @property
    def score_count(self) -> int:
        """How many last entries of a sample are log-probabilities from the user's own model."""
        return 0

    def sample(self, raw: Any) -> NDArray[Any]:
        """Prepare one raw sample. Raises `SampleError`."""
        raise NotImplementedError

    def batch(self, data: Dataset, indices: ArrayLike) -> Batch:
        """Prepare some samples. Bad ones are zeros, with an error under their position."""
        chosen = np.asarray(indices, np.intp)
        prepared, errors = self._batch(data, chosen)
        errors |= data.faults(chosen)
        prepared[list(errors)] = 0
        return prepared, errors

    def many(self, raws: Any) -> Batches:
        """What prepares any of these samples as `sample` would, and gives errors by position.

        They are a sequence, an array, a DataFrame or a dict of equally long arrays. Subclasses
        take some of those all at once. Threads may share the result.
        """
        rows = raws.to_dict("records") if hasattr(raws, "columns") else raws
        if isinstance(raws, Mapping):
            rows = [dict(zip(raws, row, strict=True)) for row in zip(*raws.values(), strict=True)]
        turn = Lock() if _read_on_demand(rows) else nullcontext()

        def prepare(indices: Indices) -> Batch:
            with turn:
                return self._each((rows[k] for k in indices.tolist()), len(indices))

        return prepare

    def as_yielded(self, raws: Iterable[Any]) -> tuple[int, Batches]:
        """The count, and what `many` gives. Nothing waits, since an iterator may reuse a buffer."""
        ready = [self._each([raw], 1) for raw in raws]

        def fetch(indices: Indices) -> Batch:
            x, errors = zip(*(ready[k] for k in indices.tolist()), strict=True)
            return np.concatenate(x), {k: error[0] for k, error in enumerate(errors) if error}

        return len(ready), fetch

    def _each(self, raws: Iterable[Any], count: int) -> Batch:
        prepared, errors = np.zeros((count, *self.shape), self.dtype), {}
        for k, raw in enumerate(raws):
            try:
                prepared[k] = self.sample(raw)
            except SampleError as error:
                errors[k] = str(error)
        return prepared, errors

    def example(self) -> Any:
        """A made-up raw sample, of plain lists or a dict."""
        return np.zeros(self.shape).tolist()

    def surprises(self, data: Dataset) -> list[str]:
        """Ways in which `data` is unlike anything in training, one line each."""
        return []

    def _batch(self, data: Dataset, indices: Indices) -> Batch:
        raise NotImplementedError


def by_name(raw: Any, names: tuple[str, ...]) -> list[Any]:
    """The values of some columns in a dict, or in a row of a DataFrame."""
    if not isinstance(raw, Mapping) and not hasattr(raw, "keys"):
        raise SampleError(
            f"expected values by column name ({listed(names, 5)}), but got a {type(raw).__name__}"
        )
    if all(name in raw for name in names):
        return [raw[name] for name in names]
    spellings: dict[str, list[Any]] = {}
    for key in raw.keys():  # noqa: SIM118 (a DataFrame's row iterates over its values)
        spellings.setdefault(folded(key), []).append(key)
    keys = [matching(name, spellings.get(folded(name), [])) for name in names]
    if lacking := [name for name, found in zip(names, keys, strict=True) if len(found) != 1]:
        raise SampleError(f"missing column {listed(lacking)}")
    return [raw[found[0]] for found in keys]


def spread_out(count: int, most: int) -> Indices:
    """Up to `most` indices from all over a data set, the same each time."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def _read_on_demand(rows: Any) -> bool:
    """A caller's own sequence, and images that are only opened, may share a position in a file."""
    held = type(rows) in (list, tuple, np.ndarray)
    return not held or any(issubclass(kind, ImageFile) for kind in set(map(type, rows)))
