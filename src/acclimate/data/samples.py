"""Prepared samples in streams: what training and scoring take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.errors import DataError

Ints = NDArray[np.integer[Any]]

EMBED_BATCH = 32


@dataclass(frozen=True, eq=False)
class Samples:
    """Labelled samples in streams. Reuse one across scenarios: it keeps what it has embedded."""

    x: NDArray[Any]  # uint8 N x C x H x W, or floats of about unit spread; may be a memmap
    labels: Ints  # a sample with -1 feeds its stream, and is not scored
    rows_by_stream: Mapping[str, Ints]  # each in its recorded order; other rows are not used
    numeric: int | None = None  # for a table, how many leading columns take noise
    embed: Callable[[NDArray[Any]], NDArray[Any]] = lambda x: x  # a frozen backbone
    outputs: Ints | None = None  # the predictor's output for each label, or -1; else the label
    classes: Sequence[str] | None = None  # the name of each label; else its number

    def __post_init__(self) -> None:
        if len(self.x) != len(self.labels):
            raise DataError(f"there are {len(self.x)} samples but {len(self.labels)} labels")
        if not self.rows_by_stream or not self.sizes.all():
            raise DataError("scoring needs at least one stream, and a sample in every stream")

    @cached_property
    def sizes(self) -> Ints:
        return np.array([len(rows) for rows in self.rows_by_stream.values()])

    @cached_property
    def rows(self) -> Ints:
        """The row of `x` for each sample number in a plan."""
        return np.concatenate(list(self.rows_by_stream.values()))

    @cached_property
    def streams(self) -> Ints:
        """The stream of each sample number in a plan."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def stream_of(self, rows: Ints) -> Ints:
        """The number of the stream that each of these rows of `x` belongs to."""
        streams = np.zeros(len(self.x), int)
        streams[self.rows] = self.streams
        return streams[rows]

    @cached_property
    def class_names(self) -> Sequence[str]:
        return self.classes or [str(label) for label in range(self.labels.max() + 1)]

    @cached_property
    def truth(self) -> Ints:
        """The right output for each row, or -1 if there is none."""
        return self.labels if self.outputs is None else np.append(self.outputs, -1)[self.labels]

    def label_of(self, output: Ints) -> Ints:
        """The label that each of a predictor's outputs stands for, or -1."""
        count = len(self.class_names)
        outputs = np.arange(count) if self.outputs is None else self.outputs[:count]
        labels = np.full(max(output.max(), outputs.max(initial=0)) + 2, -1)
        labels[outputs] = np.arange(len(outputs))  # the spare last entry takes any -1
        return labels[output]

    @cached_property
    def has_backbone(self) -> bool:
        probe = np.array(self.x[:1])
        return self.embed(probe) is not probe

    @cached_property
    def embedded(self) -> NDArray[Any]:
        if not self.has_backbone:
            return self.x
        batches = (self.x[k : k + EMBED_BATCH] for k in range(0, len(self.x), EMBED_BATCH))
        return np.concatenate([self.embed(np.array(batch)) for batch in batches])
