"""What every kind of input offers: how it is recognised, read, described and prepared."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from threading import Lock
from typing import Any, ClassVar, Self

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray
from PIL.ImageFile import ImageFile

from acclimate.data.assembly import NEEDED
from acclimate.data.cells import folded, matching
from acclimate.data.dataset import Dataset, Indices
from acclimate.data.modality import Options, sample_column
from acclimate.data.schema import Schema
from acclimate.data.sources.arrays import column_names, columns_of
from acclimate.data.table import Table
from acclimate.errors import DataError, SampleError
from acclimate.messages import listed

SURVEYED_SAMPLES = 5000

Batch = tuple[NDArray[Any], dict[int, str]]
Batches = Callable[[Indices], Batch]


class Preprocessor(Struct, frozen=True, dict=True, tag_field="kind"):
    """Saved in the manifest, so the fields of its subclasses are a lasting format.

    A prepared sample is a vector, a window (channels x time) or an image (C x H x W).
    """

    array_form: ClassVar[str] = ""  # what `holds_array` wants, in words
    # Of a kind whose samples may be files, in a folder or uploaded.
    suffixes: ClassVar[tuple[str, ...]] = ()
    media_type: ClassVar[str] = ""
    file_unit: ClassVar[str] = ""  # what `file_cost` counts

    @classmethod
    def holds_array(cls, x: Any) -> bool:
        """Whether the `x` of an .npz or a dict holds samples of this kind."""
        return False

    @classmethod
    def holds_cell(cls, cell: Any) -> bool:
        """Whether one cell of a table is a whole sample."""
        return False

    @classmethod
    def holds_rows(cls, schema: Schema) -> bool:
        """Whether this kind takes a table that has no whole samples."""
        return False

    @classmethod
    def infer(cls, table: Table, schema: Schema, names: list[str]) -> Schema:
        """Complete the schema of training data. `names` are the columns without a role."""
        return schema

    @classmethod
    def read(cls, table: Table, schema: Schema, options: Options) -> Dataset:
        raise NotImplementedError

    @classmethod
    def fit(cls, data: Dataset, **settings: Any) -> Self:
        """`settings` are `fit_preprocessor`'s; each kind takes those that concern it."""
        raise NotImplementedError

    @classmethod
    def default_backbone(cls, data: Dataset) -> str | None:
        """The pretrained encoder that `data` needs, if any."""
        return None

    def describe(self, data: Dataset) -> Iterator[tuple[str, str]]:
        """Topics and lines for `inspect`. The first line says what the samples are."""
        raise NotImplementedError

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

    def file_cost(self, encoded: bytes) -> int:
        """How many values decoding a file would take, from its header."""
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
        rows = raws
        if is_frame(raws):
            columns = dict(columns_of(raws, column_names(raws)))
            rows = [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ]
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
        return self._each(data.raw(indices), len(indices))


def checked_x(table: Table, schema: Schema, fits: bool) -> Table:
    if not fits or table.x.dtype.kind not in "biuf":
        raise DataError(
            f"{table.source}: x holds {table.x.dtype} samples of shape {table.x.shape[1:]}, but "
            f"the model takes {schema.kind}s"
            + (f" of shape {schema.shape}" if schema.shape else "")
        )
    return table


def source_column(table: Table, schema: Schema) -> str:
    """The column that the model knows by name, or else the only one of the right kind."""
    if schema.source_column and matching(schema.source_column, table.names):
        return table.find(schema.source_column, NEEDED)
    roles = (schema.label, schema.stream, *schema.time_columns)
    found = sample_column(table, [name for name in table.names if name not in roles])
    if found is None or found[1] != schema.kind:
        raise DataError(
            f"the model takes {schema.kind}s, but {table.source} has no column of them; "
            f"it has {listed(table.names)}"
        )
    return found[0]


def is_frame(raws: Any) -> bool:
    return isinstance(raws, Mapping) or hasattr(raws, "columns")


def by_name(raw: Any, names: tuple[str, ...]) -> list[Any]:
    """The values of some columns in a dict, a DataFrame or one of its rows."""
    if not hasattr(raw, "keys") and not is_frame(raw):
        raise SampleError(
            f"expected values by column name ({listed(names, 5)}), but got a {type(raw).__name__}"
        )
    if hasattr(raw, "keys") and all(name in raw for name in names):
        return [raw[name] for name in names]
    spellings: dict[str, list[Any]] = {}
    for key in column_names(raw):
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
