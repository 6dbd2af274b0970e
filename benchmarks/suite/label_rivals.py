"""Rivals that get a stream's labels, on top of the better static rival. Both are tuned."""

from itertools import product

import numpy as np
from river import linear_model, optim
from scipy.spatial.distance import cdist
from sklearn.preprocessing import StandardScaler

from benchmarks.suite.protocol import FLOOR, rows_by_stream
from benchmarks.suite.rival import numbers_of


def neighbours(x, answers, labels, shown, count, prior, reach):
    """The static answer as `prior` votes, and a vote from each of the nearest labelled samples."""
    distances = cdist(x, x[shown], "sqeuclidean") / x.shape[1]
    distances[np.arange(len(x))[:, None] <= np.flatnonzero(shown)] = np.inf
    nearest = distances.argsort(1)[:, :count]
    votes = np.exp(-np.take_along_axis(distances, nearest, 1) / reach)
    mixed = prior * answers
    np.add.at(mixed, (np.arange(len(x))[:, None], labels[shown][nearest]), votes)
    return mixed / mixed.sum(1, keepdims=True)


def online(x, answers, labels, shown, rate):
    """Logistic regression on the scores and the features, which starts as the static model."""
    classes, result = range(answers.shape[1]), np.empty_like(answers)
    model = linear_model.SoftmaxRegression(optim.SGD(rate))
    for k in classes:
        model.weights[k][k] = 10.0
    scores = np.log(answers.clip(FLOOR)) / 10
    rows = np.hstack([scores, x / np.sqrt(x.shape[1]), np.ones((len(x), 1))])
    for k, row in enumerate(dict(enumerate(each)) for each in rows.tolist()):
        chances = model.predict_proba_one(row)
        result[k] = [chances[label] for label in classes]
        if shown[k]:
            model.learn_one(row, int(labels[k]))
    return result


GRIDS = {
    neighbours: list(product((1, 3, 10), (0.05, 0.3, 2, 10), (0.1, 0.4, 2))),
    online: [(0.01,), (0.05,), (0.2,), (0.8,)],
}


def label_rivals(fold, table, static, answers, shown):
    """Each rival's answers on the held-out rows. `answers` are those of `static` there."""
    training = np.flatnonzero(~fold.held_out)
    x = numbers_of(table, static.medians)
    x = StandardScaler().fit(x[training]).transform(x).clip(-5, 5)
    labels = np.searchsorted(static.classes, fold.labels).clip(max=len(static.classes) - 1)

    def run(rival, rows, answers, settings):
        result = np.empty_like(answers)
        for own in rows_by_stream(fold.streams[rows]):
            at = rows[own]
            result[own] = rival(x[at], answers[own], labels[at], shown[at], *settings)
        return result

    def tuned(rival):
        def loss(settings):
            rows = training[static.tuning]
            result = run(rival, rows, static.tuning_answers, settings)
            return -np.log(result[np.arange(len(rows)), labels[rows]].clip(FLOOR)).mean()

        return run(rival, np.flatnonzero(fold.held_out), answers, min(GRIDS[rival], key=loss))

    return {rival.__name__: tuned(rival) for rival in GRIDS}
