"""A file's answers, which arrive stream by stream and are written out in input order."""

import logging
import os
from collections.abc import Iterator
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa

from acclimate.data import Dataset
from acclimate.data.strings import string_array
from acclimate.messages import counted
from acclimate.runtime.batching import Indices
from acclimate.runtime.output import numbers
from acclimate.runtime.prediction import Predictions

log = logging.getLogger(__name__)

BLOCK_ROWS, BLOCK_BYTES = 1 << 15, 16 << 20


class Results:
    """The output's columns, in a memory-mapped file."""

    def __init__(self, data: Dataset, labels: tuple[str, ...], probabilities: bool) -> None:
        self._data, self._labels = data, labels
        self._classes = labels if probabilities else ()  # those that get a column
        fields = [("best", "i4"), ("confidence", "f4"), ("weight", "f4"), ("seen", "i8")]
        row = np.dtype([*fields, ("replay", "?"), ("probabilities", "f4", (len(self._classes),))])
        with TemporaryFile() as file:  # the mapping outlives it
            if hasattr(os, "posix_fallocate"):  # or a full disk would be a crash later
                os.posix_fallocate(file.fileno(), 0, len(data) * row.itemsize)
            self._rows = np.memmap(file, row, "r+", shape=len(data))
        self.seen, self.replays = self._rows["seen"], self._rows["replay"]
        self.errors: dict[int, str] = {}
        self.learned = 0

    def add(self, rows: Indices, answers: Predictions) -> None:
        self._rows["best"][rows] = best = np.fmax(answers.probabilities, 0).argmax(1)  # not a NaN
        self._rows["probabilities"][rows] = answers.probabilities[:, : len(self._classes)]
        self._rows["confidence"][rows] = answers.probabilities[np.arange(len(best)), best]
        self._rows["weight"][rows] = answers.weights
        self.seen[rows], self.replays[rows] = answers.seen, answers.replays
        self.errors.update({rows.item(i): cause for i, cause in answers.errors.items()})
        self.learned += answers.learned

    def error(self, row: int) -> str:
        return f"{self._data.place(row)}: {self.errors[row]}"

    def tables(self) -> Iterator[pa.Table]:
        """The output, a block of rows at a time."""
        names, labels = string_array(self._data.names), string_array(self._labels)
        size, partial = min(BLOCK_ROWS, BLOCK_BYTES // self._rows.itemsize), 0
        for start in range(0, len(self._data), size):
            rows = self._rows[start : start + size]
            data, unusable = self._data.take(start + np.arange(len(rows))), rows["seen"] == 0
            errors = string_array(
                [self.error(start + i) for i in np.flatnonzero(unusable).tolist()]
            )
            columns = {
                "stream": names.take(numbers(data.codes)),
                "prediction": labels.take(numbers(rows["best"], unusable)),
                **{n: numbers(rows[n], unusable) for n in ("confidence", "weight", "seen")},
                "error": errors.take(numbers(unusable.cumsum() - 1, ~unusable)),
            }
            columns |= {name: string_array(cells) for name, cells in data.identity().items()}
            for label, values in zip(self._classes, rows["probabilities"].T, strict=True):
                columns[f"p_{label}"] = numbers(values, np.isnan(values))
            partial += int((np.isnan(rows["probabilities"]).any(1) & ~unusable).sum())
            yield pa.table(columns)
        if partial:
            log.warning(
                "warning: %s had been answered by a run without --probabilities, which kept only "
                "the largest. The other cells are empty.",
                counted(partial, "sample"),
            )
