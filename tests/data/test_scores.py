"""Probabilities from the user's own model."""

import numpy as np
import pytest

from acclimate import AcclimateError, SampleError, read
from acclimate.modalities import fit_preprocessor, prepare_all

ROLES = {"stream": ["a"] * 3, "label": [10, 2, 1]}
SCORES = {"p_10": [0.7, 0.1, 0], "p_1": [0.1, 0.1, 0.5], "p_2.0": [0.2, 0.8, 0]}


def test_a_row_ends_with_log_scores_in_the_order_of_the_labels():
    data = read({**ROLES, **SCORES, "v": [0.5, 1, 2], "p_other": [0, 0, 0.5]}, scores="p_")
    preprocessor = fit_preprocessor(data)
    assert (preprocessor.numbers, preprocessor.scores) == (("v",), ("p_1", "p_2.0", "p_10"))
    assert (preprocessor.score_count, preprocessor.shape) == (3, (5,))
    x = prepare_all(preprocessor, data)
    expected = [[0.1, 0.2, 0.7], [0.1, 0.8, 0.1], [1, 0, 0]]
    np.testing.assert_allclose(np.exp(x[:, -3:]), expected, atol=1e-4)
    assert np.isfinite(x).all()
    assert fit_preprocessor(data, labels=["2", "10"]).scores == ("p_2.0", "p_10")


def test_one_column_is_enough_for_two_labels_and_features_are_optional():
    data = read({"stream": [1, 1], "label": ["yes", "no"], "p_yes": [0.9, 0.2]}, scores="p_")
    preprocessor = fit_preprocessor(data)
    np.testing.assert_allclose(np.exp(preprocessor.sample({"p_yes": 0.75})), [0.25, 0.75], 1e-6)
    for wrong in 1.5, -2, None:
        with pytest.raises(SampleError, match="column 'p_yes': expected a probability"):
            preprocessor.sample({"p_yes": wrong})


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"p_1": [1, 1, 1], "p_2": [0, 0, 0]}, {}, "no column 'p_10'"),
        (SCORES | {"p_2": [0, 0, 0]}, {}, "two scores for '2'"),
        (SCORES | {"p_1": [0, 70, 0]}, {}, "row 1.* column 'p_1': expected a probability"),
        (SCORES | {"x": np.ones((3, 2))}, {}, "needs a table"),
        (SCORES | {"": np.ones((3, 2))}, {}, "needs a table"),
        (SCORES, {"window": 2}, "needs a table"),
    ],
)
def test_scores_that_cannot_be_used(columns, options, message):
    def prepare():
        data = read(ROLES | columns, scores="p_", **options)
        prepare_all(fit_preprocessor(data), data)

    with pytest.raises(AcclimateError, match=message):
        prepare()
