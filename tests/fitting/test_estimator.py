import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import acclimate
from acclimate import AdaptiveClassifier


def split(table):
    """Labels that `read` would take for a missing one, and that sort otherwise as text."""
    return table.drop(columns="label"), table.label.map({"no": "NA", "yes": "10"})


@pytest.fixture(scope="module")
def fitted(table):
    return AdaptiveClassifier(stream="stream").fit(*split(table))


def test_it_adapts_to_each_stream(fitted, make_table):
    X, y = split(make_table(seed=1))
    assert fitted.classes_.tolist() == ["10", "NA"]
    assert fitted.score(X, y) > fitted.score(X.assign(stream=range(len(X))), y) + 0.1


def test_each_call_starts_fresh_streams_which_do_not_mix(fitted, table):
    X, _ = split(table)
    whole = fitted.predict_proba(X)
    np.testing.assert_allclose(fitted.predict_proba(X[60:90]), whole[60:90], atol=1e-5)
    assert list(X.columns) == ["stream", "a", "b", "colour"]


def test_a_pickle_a_polars_frame_and_the_saved_model_answer_alike(fitted, table, tmp_path):
    X, _ = split(table)
    expected = fitted.predict(X)
    assert np.array_equal(pickle.loads(pickle.dumps(fitted)).predict(X), expected)
    assert np.array_equal(fitted.predict(pl.DataFrame(X.to_dict("list"))), expected)
    fitted.model_.save(tmp_path)
    served = acclimate.Streams(tmp_path).predict_many(X.stream, X)
    assert [each.prediction for each in served] == expected.tolist()


def test_the_saved_model_finds_its_labels_under_the_name_of_y(table):
    data = table.rename(columns={"label": "fault", "colour": "label"})
    X, quick = data.drop(columns="fault"), AdaptiveClassifier("stream", method="static", steps=30)
    result = acclimate.evaluate(quick.fit(X, data.fault).model_, data, scenarios="recorded")
    assert result.average == pytest.approx(100 * quick.score(X, data.fault))
    assert "label" in [
        column.name for column in quick.fit(X, list(data.fault)).model_.schema.columns
    ]


def test_in_a_pipeline_under_grouped_cross_validation(make_table):
    X, y = split(make_table(streams=12, samples=40))
    scaled = make_column_transformer(("passthrough", ["stream"]), (StandardScaler(), ["a", "b"]))
    pipeline = make_pipeline(scaled, AdaptiveClassifier(stream=0))
    assert cross_val_score(pipeline, X, y == "NA", groups=X.stream, cv=GroupKFold(2)).min() > 0.8


def test_rows_count_in_the_order_of_their_times(make_table):
    X, y = split(make_table(streams=2, samples=30))
    X["t"] = np.arange(len(X))
    model = AdaptiveClassifier("stream", time="t", method="uncertainty", steps=5).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X[::-1])[::-1], model.predict_proba(X))


def test_errors_name_the_row_or_the_column(fitted, table):
    X, y = split(table)
    with pytest.raises(acclimate.SampleError, match=r"row 3 .*column 'a'"):
        fitted.predict(X.assign(a=X.a.where(X.index != 3, np.inf)))
    with pytest.raises(acclimate.SettingError, match="stream='site' is no column"):
        AdaptiveClassifier("site").fit(X, pd.Series(y))


EXPECTED_FAILURES = {
    "check_methods_sample_order_invariance": "an answer depends on the rows before it",
    "check_methods_subset_invariance": "a subset gives a row another past",
}


@parametrize_with_checks([AdaptiveClassifier()], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
