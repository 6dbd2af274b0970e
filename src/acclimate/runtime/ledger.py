"""The answers of a job, which arrive stream by stream and are written out in input order."""

from collections.abc import Iterator
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from acclimate.data import Dataset
from acclimate.data.dataset import Indices
from acclimate.data.spools import SpooledArray, SpooledTexts
from acclimate.runtime.prediction import Predictions

BLOCK_ROWS = 1 << 15
_UNANSWERED = np.iinfo(np.int64).max

# Only what the output holds; probabilities live for one batch. `error` is a place in `_errors`.
_ROW = np.dtype(
    [("best", "i4"), ("confidence", "f4"), ("weight", "f4"), ("error", "i4"), ("seen", "i8")]
)


class Ledger:
    """Threads may share it. It holds four bytes a sample in memory."""

    def __init__(self, data: Dataset, labels: tuple[str, ...]) -> None:
        self._data, self._labels = data, labels
        self._rows, self._errors = SpooledArray(_ROW), SpooledTexts()
        self._places = np.empty(len(data), np.int32)  # of each sample in `_rows`
        self._earlier = np.full(len(data.names), _UNANSWERED)  # each stream's count before the job
        self._lock = Lock()
        self.unusable = self.replayed = 0
        self.first_error = len(data), ""  # the sample, and its message

    def add(self, samples: Indices, answers: Predictions) -> None:
        rows = np.zeros(len(samples), _ROW)
        rows["best"] = best = answers.probabilities.argmax(1)
        rows["confidence"] = answers.probabilities[np.arange(len(best)), best]
        rows["weight"], rows["seen"] = answers.weights, answers.seen
        order = np.argsort(samples, kind="stable")  # so that neighbours are read back together
        good = answers.seen > 0
        with self._lock:
            np.minimum.at(self._earlier, self._data.codes[samples[good]], answers.seen[good] - 1)
            for i, cause in answers.errors.items():
                error = f"{self._data.place(samples[i])}: {cause}"
                self._errors.append(error)
                self.first_error = min(self.first_error, (samples[i], error))
                rows["error"][i] = self.unusable
                self.unusable += 1
            self._places[samples[order]] = len(self._rows) + np.arange(len(rows))
            self._rows.extend(rows[order])
            self.replayed += answers.replayed

    def continued(self) -> tuple[int, int]:
        """How many streams held samples before the job's first, and how many they held in all."""
        earlier = self._earlier[self._earlier != _UNANSWERED]
        return int(np.count_nonzero(earlier)), int(earlier.sum())

    def tables(self) -> Iterator[pa.Table]:
        """The output, a block of rows at a time."""
        names, labels = _texts(self._data.names), pa.array(self._labels)
        for start in range(0, len(self._data), BLOCK_ROWS):
            samples = np.arange(start, min(start + BLOCK_ROWS, len(self._data)))
            rows, data = self._rows[self._places[samples]], self._data.take(samples)
            unusable = rows["seen"] == 0
            errors = _texts(self._errors[rows["error"][unusable]])
            columns = {
                "stream": names.take(data.codes),
                "prediction": labels.take(pa.array(rows["best"], mask=unusable)),
                **{n: pa.array(rows[n], mask=unusable) for n in ("confidence", "weight", "seen")},
                "error": errors.take(pa.array(unusable.cumsum() - 1, mask=~unusable)),
            }
            yield pa.table(columns | {n: _texts(cells) for n, cells in data.identity().items()})


def _texts(cells: Any) -> pa.Array:
    try:
        return pa.array(cells, pa.string())
    except UnicodeEncodeError:  # a file's name need not be Unicode
        return _texts([cell.encode(errors="backslashreplace").decode() for cell in cells])
