"""Adapting wins on each shape of sample, and bad readings do not undo it."""

from functools import cache

import numpy as np
import pytest
import torch

import acclimate
from acclimate.nn.outliers import OutlierWeight

LENGTH = 40


def streams(shape, count, seed):
    """A class adds one to the first channel, where a stream's own offset hides it."""
    rng = np.random.default_rng(seed)
    stream, label = np.arange(count).repeat(LENGTH), rng.integers(2, size=count * LENGTH)
    x = rng.normal(0, 0.15, (len(label), *shape))
    x += rng.uniform(-1.5, 1.5, (count, shape[0], *[1] * len(shape[1:])))[stream]
    x[:, 0] += label.reshape(-1, *[1] * len(shape[1:]))
    data = {"label": label, "stream": stream}
    if len(shape) == 1:
        return data | {f"x{k}": column for k, column in enumerate(x.T)}
    if len(shape) == 2:
        return data | {"x": x.astype(np.float32)}
    return data | {"x": (100 + 50 * x[:, 0]).clip(0, 255).astype(np.uint8)}


@cache
def fitted(shape, method):
    return acclimate.fit(streams(shape, 40, seed=0), method=method, steps=60)


def answers(model, data):
    """Whether each is right, as streams x samples."""
    columns = {name: column for name, column in data.items() if name.startswith("x")}
    found = acclimate.Streams(model).predict_many(data["stream"], data.get("x", columns))
    return (found.probabilities.argmax(1) == data["label"]).reshape(-1, LENGTH)


@pytest.mark.parametrize("shape", [(1, 6, 6), (2, 8)], ids=["images", "windows"])
def test_a_streams_past_makes_its_answers_better(shape):
    model, new = fitted(shape, "uncertainty"), streams(shape, 30, seed=1)
    alone = answers(model, new | {"stream": np.arange(30 * LENGTH)})
    # Without its stream's offset, no model can get more than two samples in three.
    assert alone.mean() < 0.72 < 0.8 < answers(model, new)[:, 10:].mean()


@pytest.mark.parametrize("method", ["uncertainty", "normalised"])
@pytest.mark.parametrize(
    ("shape", "code"),
    [((3,), -99), ((3,), 17.3), ((3,), -9999), ((3,), np.nan), ((2, 8), -99), ((2, 8), 65535)],
)
def test_bad_readings_do_not_spoil_the_answers_after_them(shape, code, method):
    model, new = fitted(shape, method), streams(shape, 60, seed=1)
    clean = answers(model, new)[:, 35:].mean()
    bad = np.isin(np.arange(60 * LENGTH) % LENGTH, range(15, 35))
    (new["x0"] if "x0" in new else new["x"][:, 0])[bad] = code
    assert answers(model, new)[:, 35:].mean() > clean - 0.03 > 0.78


def test_a_flag_that_never_fired_changes_no_answer():
    model = fitted((3,), "uncertainty")
    x = model.prepare({"x0": 0.5, "x1": np.nan, "x2": 0})[None]
    state, unflagged = np.zeros((1, model.state_size), np.float32), x * [1, 1, 1, 0, 0, 0]
    assert x[0, 4] == 1
    assert np.array_equal(model.step(state, x)[0], model.step(state, np.float32(unflagged))[0])


def test_only_unusual_gaps_in_relevant_columns_lower_the_weight():
    examples = torch.tensor([[1.0, 1, 0, 0, 0, 1]]).repeat(10, 1)  # the third is always missing
    weight = OutlierWeight(examples, torch.tensor([1, 0.02, 1]), flagged=True)
    rows = torch.cat([examples[:1], examples[:2] + torch.eye(6)[[4, 3]]])
    usual, irrelevant, relevant = weight(rows).tolist()
    assert usual == pytest.approx(1)
    assert irrelevant > 0.95 > 0.05 > relevant > 0
