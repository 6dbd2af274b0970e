"""The figures that keep an accuracy from flattering, against scikit-learn and arithmetic."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from acclimate import DataError, evaluate, read
from acclimate.evaluation import Samples, score, score_folds
from acclimate.evaluation.summary import cautions, details
from tests.evaluation.toys import ROW, NearestMean, Oracle, sensors, tagged


class Echo:
    """Its samples are its answers."""

    looks_ahead = False

    def predict_episodes(self, x):
        return x, np.ones(x.shape[:2])


def answered(probabilities, labels, sizes, **options):
    rows = np.split(np.arange(len(labels)), np.cumsum(sizes)[:-1])
    return Samples(probabilities, labels, {f"s{k}": r for k, r in enumerate(rows)}, **options)


@pytest.fixture
def samples():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 300, p=[0.2, 0.7, 0.1])
    probabilities = np.stack([rng.dirichlet(1 + np.eye(3)[label]) for label in labels])
    return answered(probabilities, labels, [200, 70, 30], classes=["ant", "bee", "cow"])


@pytest.mark.parametrize("scenario", ["recorded", "clean", "switch"])
def test_the_figures_match_scikit_learn_however_often_the_streams_are_shuffled(samples, scenario):
    result = score(Echo(), samples, scenario, shuffles=3)
    truth, p = samples.labels, samples.x
    guess, weights = p.argmax(1), np.repeat(1 / samples.sizes, samples.sizes)
    assert result.log_loss == pytest.approx(metrics.log_loss(truth, p, sample_weight=weights))
    assert result.per_stream_log_loss["s2"] == pytest.approx(metrics.log_loss(truth[270:], p[270:]))
    assert result.per_stream_samples == {"s0": 200, "s1": 70, "s2": 30}
    balanced = metrics.balanced_accuracy_score(truth, guess)
    assert result.balanced_accuracy == pytest.approx(100 * balanced)
    assert result.recall["cow"] == pytest.approx(100 * np.mean(guess[truth == 2] == 2))
    assert list(result.per_class_samples.values()) == np.bincount(truth).tolist()
    assert result.confusion.counts == metrics.confusion_matrix(truth, guess).tolist()

    sure = p.max(1) >= 0.7
    (level,) = (each for each in result.by_confidence if each.confidence == 70)
    assert level.answered == pytest.approx(100 * np.average(sure, weights=weights))
    right = metrics.accuracy_score(truth, guess, sample_weight=weights * sure)
    assert level.accuracy == pytest.approx(100 * right)
    assert result.by_confidence[0].accuracy == pytest.approx(result.average)


def test_the_baseline_is_the_score_of_the_best_constant_answer(samples):
    weights = np.repeat(1 / samples.sizes, samples.sizes)
    shares = np.bincount(samples.labels, weights) / 3
    constant = score(Echo(), replace(samples, x=np.tile(shares, (300, 1))), "recorded")
    baseline = score(Echo(), samples, "recorded").baseline
    assert baseline.label == "bee"
    assert baseline.accuracy == pytest.approx(constant.average)
    assert baseline.log_loss == pytest.approx(constant.log_loss)


def test_folds_give_the_score_of_all_their_streams_together(samples):
    first, *rest = samples.rows_by_stream.items()
    folds = [(Echo(), replace(samples, rows_by_stream=dict(part))) for part in ([first], rest)]
    assert score_folds(folds, "recorded") == score(Echo(), samples, "recorded")
    with pytest.raises(DataError, match="one fold only"):
        score_folds([folds[0], folds[0]], "recorded")


def test_a_lower_log_loss_is_a_positive_gain():
    sure, timid = (score(Oracle(confidence=c), tagged([20, 30]), "first") for c in (0.9, 0.6))
    result = sure.versus(timid)
    assert result.gain.mean == 0
    assert result.log_loss_gain.mean == pytest.approx(np.log(0.9 / 0.6))
    assert f"{result.log_loss_gain:.3f}" == "+0.405 (+0.405 to +0.405)"


def test_thousands_of_classes_keep_a_small_matrix_of_the_worst():
    labels = np.r_[np.arange(2000), [1999] * 5]
    guesses = np.where(labels == 1999, 1000, labels)
    result = score(Echo(), answered(np.eye(2000, dtype="f4")[guesses], labels, [2005]), "recorded")
    matrix = result.confusion
    assert (len(result.recall), np.shape(matrix.counts)) == (2000, (20, 20))
    assert (matrix.labels[-1], matrix.other[-1]) == ("1999", 6)
    assert len(details(result)) < 1000


def test_a_model_that_rides_on_the_commonest_class_is_called_out():
    labels = (np.arange(1000) < 20).astype(int)
    probabilities = np.where(np.arange(1000)[:, None] < 1, [0.1, 0.9], [0.999, 0.001])
    samples = answered(probabilities, labels, [1000], classes=["ok", "leak"])
    accuracy, loss, missed = cautions(score(Echo(), samples, "recorded"))
    assert "98.1% is little better than always answering 'ok', which scores 98.0%" in accuracy
    assert "log loss of 0.132 is no better" in loss
    assert missed == "It misses 95% of 'leak' (20 samples)."


def test_a_good_model_gets_no_caution_but_a_tiny_worst_stream_does():
    assert cautions(score(Oracle(), tagged([50, 50]), "first")) == []
    samples = tagged([50, 2])
    oracle = Oracle(lambda x: np.isin(x[..., ROW], samples.rows_by_stream["s0"]))
    assert "'s1', has only 2 samples" in cautions(score(oracle, samples, "first"))[-1]


def test_a_sample_without_a_label_feeds_its_stream_and_is_not_scored():
    columns = sensors(["a", "b"])
    data = read(columns)
    model = NearestMean(data)
    hidden = (data.streams == "b") | (np.arange(120) < 30)
    partly = replace(data, labels=np.where(hidden, "", data.labels))
    result = evaluate(model, partly, scenarios="recorded")
    assert (result.samples, result.streams, result.model.unseen_labels) == (30, 1, {})

    x = np.stack([model.prepare({c: columns[c][k] for c in "abc"}) for k in range(60)])
    given = model.predict_episodes(x[None])[0][0]
    likelihood = given[np.arange(60), [model.labels.index(label) for label in data.labels[:60]]]
    loss = -np.log(likelihood[30:]).mean()
    assert result.scenarios["recorded"].per_stream_log_loss == {"a": pytest.approx(loss, rel=1e-4)}

    with pytest.raises(DataError, match="label"):
        evaluate(model, replace(data, labels=np.full(120, "", object)))


def test_a_missed_class_is_plain_in_the_text_and_on_the_page(browser_page):
    data = read(sensors(["a", "b"]))
    result = evaluate(NearestMean(data.take(data.labels != "2")), data, scenarios="recorded")
    missed = f"It misses all of '2' ({(data.labels == '2').sum()} samples)."
    assert missed in str(result)
    browser_page.set_content(result.to_html())
    assert missed in browser_page.locator(".warning").all_inner_texts()
    assert browser_page.inner_text("#classes td.behind") == "0.0"
    assert "always" in browser_page.locator(".card .label").last.inner_text()
    assert browser_page.locator("#confusion tbody tr").count() == 3
