"""Turning down the columns that say nothing. A small network would learn their noise by heart."""

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesClassifier
from torch import Tensor

from acclimate.data.samples import Ints, Samples
from acclimate.model.model import Floats

SURVEYED, MOST_CLASSES, FLOOR = 3000, 64, 0.05
WIDEST = 256  # an embedding spreads its signal too thinly for a forest to see


def relevance(samples: Samples) -> Tensor:
    """A factor for each numeric column: full if it tells classes or streams apart, else small."""
    numeric = samples.x[:1, : samples.numeric].shape[1]
    if not 0 < numeric <= WIDEST:
        return torch.ones(numeric)
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(samples.rows))[:SURVEYED]
    rows, streams = samples.rows[chosen], samples.streams[chosen]
    x = np.asarray(samples.x[rows])
    evidence = np.maximum(
        _tells_classes(x, numeric, samples.labels[rows] % MOST_CLASSES, rng),
        _tells_streams(x[:, :numeric], streams),
    ).clip(FLOOR, 1)
    return torch.tensor(evidence / np.sqrt(np.square(evidence).mean()), dtype=torch.float32)


def _tells_classes(x: Floats, numeric: int, labels: Ints, rng: np.random.Generator) -> Floats:
    """0 for a column that a forest uses no more than shuffled ones; 1 for three times as much."""
    decoys = rng.permuted(x[:, rng.integers(numeric, size=max(8, numeric // 4))], axis=0)
    forest = ExtraTreesClassifier(48, min_samples_leaf=5, random_state=0)
    use = forest.fit(np.hstack([x, decoys]), labels).feature_importances_ + 1e-9
    return (use[:numeric] / use[x.shape[1] :].mean() - 1) / 2


def _tells_streams(x: Floats, streams: Ints) -> Floats:
    """0 where streams differ by no more than chance; 1 where they hold a fifth of the variance."""
    _, index, counts = np.unique(streams, return_inverse=True, return_counts=True)
    x = x - x.mean(0)
    totals = np.zeros((len(counts), x.shape[1]))
    np.add.at(totals, index, x)
    share = (totals**2 / counts[:, None]).sum(0) / (np.square(x).sum(0) + 1e-9)
    return 5 * (share - (len(counts) + 3 * np.sqrt(2 * len(counts))) / len(x))
