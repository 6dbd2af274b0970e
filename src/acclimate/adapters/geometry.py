"""How classes lie, and how streams move them. The class memory assumes that a projected sample is

    its class's mean + its stream's shift + that stream's own look of the class + unit noise,

with each direction independent and normal.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import torch
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

WIDEST = 256  # wider embeddings are first reduced to their main components
SHRINKAGE = 0.05  # of the noise's covariance, towards a sphere

Array = NDArray[Any]


class Geometry(NamedTuple):
    projection: Tensor  # E x D
    class_means: Tensor  # K x D
    shift_variance: Tensor  # D
    look_variance: Tensor  # D
    class_shares: Tensor  # K


def fit_geometry(x: Array, labels: Array, streams: Array, classes: int, size: int) -> Geometry:
    """`size` directions: those in which classes, and streams' looks of them, differ the most."""
    basis = np.eye(x.shape[1])
    if x.shape[1] > WIDEST:
        basis = randomized_svd(x - x.mean(0), WIDEST, n_iter=2, random_state=0)[2].T
    x, count = x @ basis, streams.max() + 1

    # A cell is one stream's samples of one class. One with few of them counts for less.
    cells, cell, sizes = np.unique(streams * classes + labels, False, True, True)
    stream, label, weight = cells // classes, cells % classes, sizes / (sizes + 3)
    cell_means = _means(x, cell, len(cells), np.ones(len(x)))
    shifts = np.zeros((count, x.shape[1]))
    for _ in range(3):  # streams differ in their classes, so each estimate needs the other
        means = _means(cell_means - shifts[stream], label, classes, weight)
        shifts = _means(cell_means - means[label], stream, count, weight, prior=0.5)
    looks, share = cell_means - means[label] - shifts[stream], weight**2 / (weight**2).sum()

    residuals = x - cell_means[cell]
    noise = residuals.T @ residuals / max(len(x) - len(cells), 1)
    noise += np.eye(len(noise)) * (SHRINKAGE * np.trace(noise) / len(noise) + 1e-3)
    among_looks = (looks.T * share) @ looks
    among_classes = np.atleast_2d(np.cov(means.T, bias=True))
    directions = scipy.linalg.eigh(3 * among_classes + among_looks, noise)[1][:, -size:]
    look_variance, rotation = np.linalg.eigh(directions.T @ among_looks @ directions)
    directions = directions @ rotation

    others = max(count - 1, 1)
    look_variance = (look_variance - (share / sizes).sum()).clip(0)  # less the noise in a mean
    look_variance *= count / others * classes / (classes - 1)
    shift_variance = np.square(shifts @ directions).sum(0) / others
    shares = np.bincount(label, sizes / np.bincount(streams)[stream], classes) / count
    shares += 0.01 / classes
    variances = (0.7 * each + 0.3 * each.mean() + 0.02 for each in (shift_variance, look_variance))
    parts = basis @ directions, means @ directions, *variances, shares / shares.sum()
    return Geometry(*(torch.tensor(each.copy(), dtype=torch.float32) for each in parts))


def _means(values: Array, groups: Array, count: int, weights: Array, prior: float = 1e-9) -> Array:
    sums = np.zeros((count, values.shape[1]))
    np.add.at(sums, groups, values * weights[:, None])
    return sums / (np.bincount(groups, weights, count)[:, None] + prior)
