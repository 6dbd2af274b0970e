"""The default model, as a user meets it."""

import numpy as np
import pandas as pd
import pytest
from torch import nn

import acclimate
from acclimate.adapters.predictors import CANDIDATES, Candidate
from tests.conftest import make_table


@pytest.fixture(scope="module")
def model():
    return acclimate.fit(make_table(streams=24))


@pytest.fixture(scope="module")
def new():
    return make_table(streams=30, seed=1)


def right(model, table, **options):
    answers = acclimate.Streams(model).predict_many(table["stream"], table, **options)
    return np.array(model.labels)[answers.probabilities.argmax(1)] == table["label"].to_numpy()


def test_adapting_wins_on_new_streams_and_hard_orders_cost_little(model, new):
    scores = acclimate.evaluate(model, new, scenarios="clean,first,sorted,mixed").scenarios
    assert scores["clean"].average > scores["first"].average + 15
    assert scores["clean"].calibration.ece < 5
    assert min(scores["sorted"].average, scores["mixed"].average) > scores["first"].average - 5


@pytest.mark.parametrize("code", [-99, -9999, 1e12, np.nan])
def test_a_run_of_codes_for_no_reading_does_not_spoil_the_next_answers(model, new, code):
    position = new.groupby("stream").cumcount()
    faulty = new.assign(a=new["a"].mask(position.between(20, 39), code))
    without = new[~position.between(20, 39)]
    expected = right(model, without)[position[without.index] >= 40].mean()
    assert right(model, faulty)[position >= 40].mean() > expected - 0.015


def test_a_label_counts_after_its_answer_however_it_is_sent(model, new):
    rows, apart = new[:30], acclimate.Streams(model)
    together = acclimate.Streams(model).predict_many("a", rows, labels=rows["label"])
    unlabelled = acclimate.Streams(model).predict_many("a", rows)
    assert together[0] == unlabelled[0]
    assert not np.allclose(together.probabilities[-1], unlabelled.probabilities[-1])
    for row, expected in zip(rows.to_dict("records"), together, strict=True):
        answer = apart.predict("a", row)
        assert answer.probabilities == pytest.approx(expected.probabilities, abs=1e-5)
        apart.learn("a", row, row["label"])


def test_labels_teach_what_no_unlabelled_sample_shows():
    def table(seed):
        rng = np.random.default_rng(seed)
        stream, label = np.arange(1200) % 20, rng.integers(3, size=1200)
        x = rng.normal(size=(20, 3, 4))[stream, label] + 0.4 * rng.normal(size=(1200, 4))
        return pd.DataFrame(x).add_prefix("x").assign(stream=stream, label=label.astype(str))

    model, new = acclimate.fit(table(0)), table(1)
    assert right(model, new).mean() < 0.5
    assert right(model, new, labels=new["label"]).mean() > 0.85

    streams, corrected = acclimate.Streams(model), []
    for k, row in enumerate(new[:40].to_dict("records")):
        if streams.predict(str(k), row).prediction != row["label"]:
            for _ in range(3):
                streams.learn(str(k), row, row["label"])
            corrected.append(streams.predict(str(k), row).prediction == row["label"])
    assert len(corrected) > 10
    assert np.mean(corrected) >= 0.9


@pytest.mark.parametrize("streams", [1, 2, 3])
def test_few_streams_give_a_good_and_calibrated_model(streams):
    model = acclimate.fit(make_table(streams, samples=80, shift=0))
    score = acclimate.evaluate(model, make_table(shift=0, seed=1), scenarios="clean")
    assert score.average > 93
    assert score.scenarios["clean"].log_loss < 0.2


def test_classes_that_each_lie_in_one_stream_are_still_learned():
    label = np.arange(120) % 3
    x = np.random.default_rng(0).normal(size=(120, 3)) + 5 * np.eye(3)[label]
    model = acclimate.fit({"x": x, "label": label, "stream": label})
    answers = acclimate.Streams(model).predict_many(label.astype(str), x)
    assert (answers.probabilities.argmax(1) == label).mean() > 0.9


@pytest.mark.parametrize(("classes", "most"), [(20, 4096), (100, 32_768)])
def test_the_state_is_bounded(classes, most):
    label = np.arange(400) % classes
    x = np.random.default_rng(0).normal(size=(400, 64))
    model = acclimate.fit({"x": x, "label": label, "stream": np.arange(400) // 200})
    assert most / 2 < 4 * model.state_size <= most


def test_it_adapts_to_windows_with_a_gain_of_their_own():
    def windows(seed):
        rng = np.random.default_rng(seed)
        stream, label = np.arange(600) % 15, rng.integers(2, size=600)
        size = np.exp(0.7 * label + rng.uniform(-1, 1, 15)[stream])
        x = size[:, None, None] * rng.normal(size=(600, 2, 32))
        return {"x": x, "label": label, "stream": stream}

    model = acclimate.fit(windows(0), steps=6)
    scores = acclimate.evaluate(model, windows(1), scenarios="clean,first", shuffles=1).scenarios
    assert scores["clean"].average > scores["first"].average + 15


def test_a_new_predictor_is_one_entry(monkeypatch):
    def nearest_mean(examples):
        layer = nn.Linear(examples.inputs.shape[1], examples.classes).requires_grad_(False)
        for k in range(examples.classes):
            layer.weight[k] = mean = examples.inputs[examples.labels == k].mean(0)
            layer.bias[k] = -mean.square().sum() / 2
        return layer

    for name in list(CANDIDATES):
        monkeypatch.delitem(CANDIDATES, name)
    monkeypatch.setitem(CANDIDATES, "nearest mean", Candidate("centred", False, nearest_mean))
    model = acclimate.fit(make_table())
    assert list(model.manifest.training["predictors"]) == ["nearest mean"]
    assert right(model, make_table(seed=1)).mean() > 0.8


def test_a_file_without_times_whose_classes_come_in_runs_is_learned_in_that_order():
    def table(seed):
        rng = np.random.default_rng(seed)
        label = rng.integers(3, size=48).repeat(25)
        x = np.eye(3)[label] * 1.5 + rng.normal(size=(1200, 3))
        return {"x": x, "label": label, "stream": np.arange(1200) // 200}

    scores = acclimate.evaluate(acclimate.fit(table(0)), table(1), scenarios="recorded,first")
    assert scores.scenarios["recorded"].average > scores.scenarios["first"].average + 8
