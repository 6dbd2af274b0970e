"""Labels, in Python and from a file."""

import numpy as np
import pandas as pd
import pytest

from acclimate import AcclimateError, DataError, SampleError, Streams
from acclimate.runtime.batch import Batch
from acclimate.runtime.job import predict_file
from tests.runtime.toys import OVERFLOWING, assert_as_reference, reference, vector_toy, vectors

MODEL = vector_toy(learns=True)


def test_a_label_changes_later_answers_of_its_own_stream_and_lasts(lasting):
    [x] = vectors(1)
    with Streams(MODEL, lasting) as streams:
        streams.predict_many(["ana", "ben"], [x, x])
        before = streams.peek("ana", x)
        wrong = next(label for label in MODEL.labels if label != before.prediction)
        assert streams.learn("ana", x, wrong) == before
    with Streams(MODEL, lasting) as streams:
        after = streams.peek("ana", x)
        assert (after.prediction, after.seen) == (wrong, 1)
        assert streams.peek("ben", x).probabilities == before.probabilities


def test_one_batch_takes_predictions_and_labels_in_order():
    random = np.random.default_rng(0)
    ids, x = random.choice(list("abcde"), 80).tolist(), vectors(80)
    labels = random.integers(-1, 3, 80)
    adapt = (labels < 0) | (random.random(80) < 0.5)
    prepared = np.array([MODEL.prepare(sample) for sample in x])
    answers = Streams(MODEL).engine.answer(Batch(ids, prepared, {}, {}, adapt, labels))
    texts = [MODEL.labels[k] if k >= 0 else None for k in labels]
    assert_as_reference(answers, MODEL, ids, x, texts, adapt.tolist())
    assert answers.learned == (labels >= 0).sum()


def test_predict_many_learns_each_label_after_its_own_answer():
    ids, x = list("abab"), vectors(4)
    answers = Streams(MODEL).predict_many(ids, x, labels=pd.Series([-1.0, None, "NO", np.nan]))
    assert_as_reference(answers, MODEL, ids, x, ["-1", None, "no", None])
    unlabelled = Streams(MODEL).predict_many(ids, x)
    same = np.isclose(answers.probabilities, unlabelled.probabilities).all(1)
    assert same.tolist() == [True, True, False, True]
    with pytest.raises(DataError, match="4 samples and 1 labels"):
        Streams(MODEL).predict_many(ids, x, labels=["no"])
    with pytest.raises(DataError, match="not one text"):
        Streams(MODEL).predict_many(ids, x, labels="nono")


def test_a_key_learns_once_and_is_apart_from_a_predictions(place):
    x = vectors(2)
    with Streams(MODEL, place) as streams:
        answers = [streams.predict("a", x[0], key="k"), streams.learn("a", x[0], "no", key="k")]
        assert streams.learn("a", x[0], "no", key="k") == answers[1]
        assert streams.predict("a", x[0], key="k") == answers[0]
        for sample, label in (x[1], "no"), (x[0], "-1"):
            with pytest.raises(SampleError, match="different sample or label"):
                streams.learn("a", sample, label, key="k")
        answers.append(streams.predict("a", x[1]))
    assert_as_reference(answers, MODEL, "aaa", x[[0, 0, 1]], [None, "no", None], [1, 0, 1])


@pytest.mark.parametrize(
    ("sample", "label", "cause"),
    [
        ([0] * 4, "maybe", "'maybe' is unknown; the model knows '-1', '=yes', 'no'"),
        ([0] * 4, None, "label is missing"),
        ([0] * 4, ["no"], "one value"),
        (OVERFLOWING, "no", "overflows"),
    ],
)
def test_a_refused_label_changes_nothing(sample, label, cause):
    streams = Streams(MODEL)
    for key in None, "k":
        with pytest.raises(SampleError, match=cause):
            streams.learn("a", sample, label, key)
    if label:
        answers = streams.predict_many(["a", "b"], [sample, [0] * 4], labels=[label, "no"])
        assert list(answers.errors) == [0]
    assert "a" not in streams.store.streams()


def test_a_model_that_cannot_learn_names_the_remedy(tmp_path):
    streams, x = Streams(vector_toy()), vectors(1)
    for call in (
        lambda: streams.learn("a", x[0], "no"),
        lambda: streams.predict_many("a", x, labels=["no"]),
        lambda: predict_file(streams.model, tmp_path / "in.npz", tmp_path / "o.csv", None, learn=1),
    ):
        with pytest.raises(AcclimateError, match="fit it again with the default method"):
            call()
    assert streams.predict_many("a", x, labels=[None]).seen == [1]


def test_a_files_labels_count_once_also_if_an_earlier_run_left_them_out(tmp_path):
    x, labels = vectors(5), ["no", None, "-1", "no"]
    source, out, state = tmp_path / "in.npz", tmp_path / "out.parquet", str(tmp_path / "s.db")
    np.savez(source, x=x[:4], stream=["a"] * 4, label=[label or "" for label in labels])
    predict_file(MODEL, source, out, None, learn=True)
    expected = reference(MODEL, "aaaa", x[:4], labels)[0].max(1)
    np.testing.assert_allclose(pd.read_parquet(out).confidence, expected, atol=1e-5)

    for learn in False, True, True, False:
        predict_file(MODEL, source, out, state, learn=learn)
        expected = reference(MODEL, "aaaa", x[:4])[0].max(1)
        np.testing.assert_allclose(pd.read_parquet(out).confidence, expected, atol=1e-5)
    steps = x[[0, 1, 2, 3, 0, 2, 3, 4]], [*[None] * 4, "no", "-1", "no", None]
    expected = reference(MODEL, "a" * 8, *steps, [1, 1, 1, 1, 0, 0, 0, 1])[0][-1]
    with Streams(MODEL, state) as streams:
        last = streams.predict_many("a", x[4:])
    assert last.seen == [5]
    np.testing.assert_allclose(last.probabilities[0], expected, atol=1e-5)


def test_a_bad_cell_or_label_in_a_file_fails_only_its_row(tmp_path):
    rows = ['a,no,"[1,2,3,4]"', 'a,maybe,"[1,2,3,4]"', "a,no,junk", 'a,,"[1,2,3,4]"']
    (tmp_path / "in.csv").write_text("\n".join(["stream,label,x", *rows]))
    assert predict_file(MODEL, tmp_path / "in.csv", tmp_path / "out.csv", None, learn=True) == 2
    out = pd.read_csv(tmp_path / "out.csv")
    assert out.seen.fillna(0).tolist() == [1, 0, 0, 2]
    assert "row 3: the label 'maybe' is unknown" in out.error[1]


def test_a_new_model_is_warmed_from_recent_samples_and_labels(tmp_path):
    """The deployment guide's steps, beside the old model's streams."""
    new, x, labels = vector_toy(seed=1, learns=True), vectors(4), ["no", None, "-1", None]
    recent, state = tmp_path / "recent.npz", str(tmp_path / "s.db")
    np.savez(recent, x=x[:3], stream=["a"] * 3, label=["no", "", "-1"])
    with Streams(MODEL, state) as old:
        old.predict_many("a", x[:3])
        before = old.peek("a", x[3])
        for _ in range(2):
            predict_file(new, recent, tmp_path / "warm.csv", state, "warm-up", learn=True)
        assert old.peek("a", x[3]) == before
    with Streams(new, state) as streams:
        first = streams.predict_many("a", x[3:])
    assert first.seen == [4]
    expected = reference(new, "aaaa", x, labels)[0][-1]
    np.testing.assert_allclose(first.probabilities[0], expected, atol=1e-5)
