"""A file's answers, which arrive stream by stream and are written out in input order."""

import logging
import os
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa

from acclimate.data import Dataset
from acclimate.messages import counted
from acclimate.runtime.batching import Indices
from acclimate.runtime.prediction import Predictions

log = logging.getLogger(__name__)

BLOCK_ROWS, BLOCK_BYTES = 1 << 15, 16 << 20


class Results:
    """The output's columns, in a memory-mapped file. Threads may add different rows at once."""

    def __init__(self, data: Dataset, labels: tuple[str, ...], probabilities: bool) -> None:
        self._data, self._labels = data, labels
        self._classes = labels if probabilities else ()  # those that get a column
        numbers = [("best", "i4"), ("confidence", "f4"), ("weight", "f4"), ("seen", "i8")]
        row = np.dtype([*numbers, ("probabilities", "f4", (len(self._classes),))])
        with TemporaryFile() as file:  # the mapping outlives it
            if hasattr(os, "posix_fallocate"):  # or a full disk would be a crash later
                os.posix_fallocate(file.fileno(), 0, len(data) * row.itemsize)
            self._rows = np.memmap(file, row, "r+", shape=len(data))
        self.errors: dict[int, str] = {}

    def add(self, rows: Indices, answers: Predictions) -> None:
        self._rows["best"][rows] = best = np.fmax(answers.probabilities, 0).argmax(1)  # not a NaN
        self._rows["probabilities"][rows] = answers.probabilities[:, : len(self._classes)]
        self._rows["confidence"][rows] = answers.probabilities[np.arange(len(best)), best]
        self._rows["weight"][rows], self._rows["seen"][rows] = answers.weights, answers.seen
        self.errors.update({rows.item(i): cause for i, cause in answers.errors.items()})

    def error(self, row: int) -> str:
        return f"{self._data.place(row)}: {self.errors[row]}"

    def tables(self) -> Iterator[pa.Table]:
        """The output, a block of rows at a time."""
        names, labels = _texts(self._data.names), pa.array(self._labels)
        size, partial = min(BLOCK_ROWS, BLOCK_BYTES // self._rows.itemsize), 0
        for start in range(0, len(self._data), size):
            rows = self._rows[start : start + size]
            data, unusable = self._data.take(start + np.arange(len(rows))), rows["seen"] == 0
            errors = _texts([self.error(start + i) for i in np.flatnonzero(unusable).tolist()])
            columns = {
                "stream": names.take(data.codes),
                "prediction": labels.take(pa.array(rows["best"], mask=unusable)),
                **{n: pa.array(rows[n], mask=unusable) for n in ("confidence", "weight", "seen")},
                "error": errors.take(pa.array(unusable.cumsum() - 1, mask=~unusable)),
            }
            columns |= {name: _texts(cells) for name, cells in data.identity().items()}
            for label, values in zip(self._classes, rows["probabilities"].T, strict=True):
                columns[f"p_{label}"] = pa.array(values, from_pandas=True)
            partial += int((np.isnan(rows["probabilities"]).any(1) & ~unusable).sum())
            yield pa.table(columns)
        if partial:
            log.warning(
                "warning: %s had been answered by a run without --probabilities, which kept only "
                "the largest. The other cells are empty.",
                counted(partial, "sample"),
            )


def _texts(cells: Any) -> pa.Array:
    try:
        return pa.array(cells, pa.string())
    except UnicodeEncodeError:  # a file's name need not be Unicode
        return _texts([cell.encode(errors="backslashreplace").decode() for cell in cells])
