"""Predictors whose right score is known, and samples that say who they are."""

import numpy as np
from scipy.special import softmax

from acclimate.evaluation import Samples
from acclimate.modalities import fit_preprocessor, prepare_all
from acclimate.model import Manifest, Model

VALUE, LABEL, STREAM, ROW = range(4)
CLASSES = 3


def tagged(sizes, seed=0):
    """Samples that carry their row, stream and label in columns that take no noise."""
    rng = np.random.default_rng(seed)
    stream = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    labels = rng.integers(CLASSES, size=len(stream))
    x = np.stack([np.ones(len(stream)), labels, stream, np.arange(len(stream))], 1)
    rows = {f"s{k}": np.flatnonzero(stream == k) for k in range(len(sizes))}
    return Samples(x.astype(np.float32), labels, rows, numeric=1)


class Oracle:
    """Right where `rule(x)` is true, with `confidence`. Keeps every episode that it is shown."""

    def __init__(self, rule=lambda x: True, looks_ahead=True, confidence=0.8):
        self.rule, self.looks_ahead, self.confidence = rule, looks_ahead, confidence
        self.batches = []

    @property
    def episodes(self):
        return [episode for batch in self.batches for episode in batch]

    def predict_episodes(self, x):
        self.batches.append(np.array(x))
        label = x[..., LABEL].astype(int)
        chosen = np.eye(CLASSES)[np.where(self.rule(x), label, (label + 1) % CLASSES)]
        rest = (1 - self.confidence) / (CLASSES - 1)
        return np.where(chosen, self.confidence, rest), np.where(x[..., VALUE] == 1, 1.0, 0.25)


def steps(x):
    return np.arange(1, x.shape[1] + 1)


def same_stream_as_before(x):
    return np.diff(x[..., STREAM], prepend=-1) == 0


class NearestMean(Model):
    """A model without networks. If it adapts, it subtracts its stream's running mean."""

    def __init__(self, data, adapts=True):
        preprocessor = fit_preprocessor(data)
        x = prepare_all(preprocessor, data)
        labels = tuple(dict.fromkeys(data.labels))
        self.adapts = adapts
        self.means = np.stack([x[data.labels == label].mean(0) for label in labels])
        manifest = Manifest(
            labels=labels,
            schema=data.schema,
            preprocessor=preprocessor,
            method="uncertainty" if adapts else "static",
            preset="fast",
            state_size=x.shape[1] + 1,
        )
        super().__init__(manifest, {})

    def step(self, state, x):
        offset = self.adapts * state[:, 1:] / (state[:, :1] + 2)
        distances = (((x - offset)[:, None] - self.means) ** 2).sum(-1)
        weight = np.exp(-distances.min(1) / 20)
        state = state + weight[:, None] * np.c_[np.ones(len(x)), x]
        return softmax(-2 * distances, axis=1), weight, state


def sensors(streams, size=60, seed=0):
    """Columns of a table in which each stream adds its own offset to the features."""
    rng = np.random.default_rng(seed)
    stream = np.repeat(np.arange(len(streams)), size)
    label = rng.integers(CLASSES, size=len(stream))
    x = 2 * np.eye(CLASSES)[label] + rng.normal(0, 0.5, (len(stream), CLASSES))
    x += rng.normal(0, 0.9, (len(streams), CLASSES))[stream]
    columns = {"stream": np.array(streams)[stream], "label": np.array(["1", "2", "10"])[label]}
    return columns | dict(zip("abc", x.T, strict=True))
