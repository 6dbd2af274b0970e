"""Seeded synthetic samples of each kind, in shapes that no default was tuned to."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

WINDOW, CHANNELS = 90, 5


class Size(NamedTuple):
    samples: int
    streams: int

    def times(self, factor):
        """More streams of the same length, as a service grows."""
        return Size(self.samples * factor, self.streams * factor)


class Drawn(NamedTuple):
    x: Any  # an array, or an Arrow table
    labels: np.ndarray
    streams: np.ndarray

    def batch(self):
        """As a user would hand them to `predict_many`."""
        return self.x.to_pandas() if isinstance(self.x, pa.Table) else self.x

    def each(self):
        """As a user would hand them to `predict`."""
        return self.x.to_pylist() if isinstance(self.x, pa.Table) else self.x


@dataclass(frozen=True)
class Kind:
    name: str
    description: str
    make: Callable  # from a generator, class numbers and stream numbers to `x`
    classes: int
    formats: tuple[str, ...]  # the first is used where the format is not what is measured
    usual: Size  # to read and to predict
    labelled: Size  # to learn from and to score, which takes many passes
    options: dict = field(default_factory=dict, compare=False)  # of `acclimate.read`
    stream_column: str = "stream"

    def draw(self, size):
        rng = np.random.default_rng(0)
        shares = rng.uniform(0.5, 1.5, size.streams)  # streams differ in length, and interleave
        streams = rng.choice(size.streams, size.samples, p=shares / shares.sum())
        labels = rng.integers(self.classes, size=size.samples)
        x = self.make(rng, labels, streams)
        return Drawn(x, np.char.add("c", labels.astype(str)), np.char.add("s", streams.astype(str)))


def _signal(rng, labels, streams, shape):
    """Noise, a pattern for each class, and an offset for each stream."""
    normal = partial(rng.standard_normal, dtype=np.float32)
    x = normal((len(labels), *shape))
    x += normal((labels.max() + 1, *shape))[labels]
    x += normal((streams.max() + 1, shape[0], *[1] * len(shape[1:])))[streams]
    return x


def _table(rng, labels, streams):
    numbers = _signal(rng, labels, streams, (19,)).astype(float).round(4)
    columns = {f"number{k}": column for k, column in enumerate(numbers.T)}
    columns["number0"] = pa.array(columns["number0"], mask=rng.random(len(labels)) < 0.02)
    for levels in 3, 6, 14:
        names = np.array([f"level {k}" for k in range(levels)])
        columns[f"category{levels}"] = rng.choice(names, len(labels))
    return pa.table(columns)


def _windows(rng, labels, streams):
    return _signal(rng, labels, streams, (CHANNELS, WINDOW)).round(3)


def _images(shape, rng, labels, streams):
    return (128 + 32 * _signal(rng, labels, streams, shape)).clip(0, 255).astype(np.uint8)


TABLE = Kind(
    "table",
    "19 numeric and 3 categorical columns",
    _table,
    classes=7,
    formats=("csv", "parquet"),
    usual=Size(30_000, 60),
    labelled=Size(5_000, 12),
)
LOG = Kind(
    "log",
    f"{CHANNELS} channels, in windows of {WINDOW} rows",
    _windows,
    classes=5,
    formats=("csv", "parquet"),
    usual=Size(2_000, 30),
    labelled=Size(600, 12),
    options={"time": "seconds", "window": WINDOW},
)
IMAGES = Kind(
    "images",
    "22 x 34 colour pixels",
    partial(_images, (22, 34, 3)),
    classes=13,
    formats=("folder", "npz", "parquet"),
    usual=Size(2_000, 30),
    labelled=Size(400, 12),
)
# The one shape that is not new: the transcription and the peer are compared on the paper's own.
DIGITS = Kind(
    "digits",
    "28 x 28 grey pixels, as in the paper",
    partial(_images, (28, 28)),
    classes=10,
    formats=("npz",),
    usual=Size(5_000, 50),
    labelled=Size(400, 12),
)
KINDS = {kind.name: kind for kind in (TABLE, LOG, IMAGES, DIGITS)}
