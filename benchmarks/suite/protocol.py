"""The data sets, their folds and their scores."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import acclimate

FLOOR = 1e-4


def data_sets(folder):
    files = sorted(Path(folder).iterdir())
    return {file.stem: file for file in files if file.suffix in (".parquet", ".npz")}


def folds_of(file):
    """Every third stream, by its id as text; with fewer than five, each alone."""
    columns = dict(np.load(file) if file.suffix == ".npz" else pd.read_parquet(file))
    streams = np.asarray(columns["stream"]).astype(str)
    names = sorted(set(streams))
    count = len(names) if len(names) < 5 else 3
    return [Fold(file, columns, streams, np.isin(streams, names[k::count])) for k in range(count)]


@dataclass
class Fold:
    file: Path
    columns: dict
    streams: np.ndarray
    held_out: np.ndarray  # a mask

    @property
    def timed(self):
        return "time" in self.columns

    @cached_property
    def data(self):
        return acclimate.read(self.file, time="time" if self.timed else None)

    @cached_property
    def labels(self):
        return np.asarray(self.columns["label"]).astype(str)

    def shown(self, share, seed):
        """Which rows' labels are given, each after its own answer."""
        return np.random.default_rng([seed, 1]).random(len(self.labels)) < share

    def score(self, probabilities, classes):
        """Of the held-out rows' answers: each stream's accuracy and log loss, and 15 bins."""
        truth = self.labels[self.held_out, None] == np.asarray(classes)
        right = truth[np.arange(len(truth)), probabilities.argmax(1)]
        loss = -np.log((probabilities * truth).sum(1).clip(FLOOR))
        table = pd.DataFrame({"accuracy": 100 * right, "log_loss": loss})
        confidence = probabilities.max(1)
        bins = np.minimum(confidence * 15, 14).astype(int)
        return table.groupby(self.streams[self.held_out]).mean().to_dict("list") | {
            "overconfidence": np.bincount(bins, confidence - right, 15).tolist(),
            "samples": len(right),
        }


def rows_by_stream(streams):
    return list(pd.Series(streams).groupby(streams).indices.values())
