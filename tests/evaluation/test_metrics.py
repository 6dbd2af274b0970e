from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from acclimate import DataError
from acclimate.evaluation import paired_gain, score, worst_tenth
from tests.evaluation.toys import ROW, STREAM, Oracle, steps, tagged


def test_every_stream_counts_the_same_whatever_its_size():
    result = score(Oracle(lambda x: x[..., STREAM] == 0), tagged([500, 50]), "clean")
    assert result.per_stream == {"s0": 100, "s1": 0}
    assert (result.average, result.worst) == (50, 0)
    assert result.by_position.accuracy == [50] * 50


def test_the_worst_tenth_rounds_up_to_whole_streams():
    assert worst_tenth([90, 70, 80]) == 70
    assert worst_tenth([*[100] * 9, 40, 60]) == 50


def test_accuracy_and_weight_by_position():
    result = score(Oracle(lambda x: steps(x) > 5), tagged([100, 60]), "cycle", noise=1, shuffles=1)
    curve = result.by_position
    assert curve.position == list(range(1, 51))
    assert curve.accuracy == [0] * 5 + [100] * 45
    assert curve.weight[8:14] == [1, 1, 0.25, 0.25, 0.25, 1]
    assert curve.samples == [4] * 10 + [3] * 40


def test_calibration_matches_arithmetic():
    oracle = Oracle(lambda x: x[..., ROW] % 4 > 0, confidence=0.9)
    calibration = score(oracle, tagged([100]), "first").calibration
    assert calibration.ece == pytest.approx(90 - 75, abs=1e-4)
    assert calibration.log_loss == pytest.approx(-0.75 * np.log(0.9) - 0.25 * np.log(0.05))
    assert [(each.accuracy, each.samples) for each in calibration.bins] == [(75, 100)]


def test_a_label_that_the_predictor_lacks_is_an_error():
    samples = replace(tagged([90]), outputs=np.array([0, 1, -1]))
    result = score(Oracle(confidence=1), samples, "first")
    assert result.average == pytest.approx(100 * np.mean(samples.labels != 2))
    assert np.isfinite(result.calibration.log_loss)


def test_an_answer_that_is_not_a_number_is_an_error():
    assert score(Oracle(confidence=np.nan), tagged([30]), "first").average == 0


def gain_over_zero(values):
    return paired_gain(dict(enumerate(values)), dict.fromkeys(range(len(values)), 0))


def test_the_gain_pairs_streams_by_name():
    gain = paired_gain({"a": 52, "b": 92, "c": 72}, {"c": 70, "a": 50, "b": 90})
    assert (gain.mean, gain.interval, gain.verdict, gain.better) == (2, (2, 2), "ahead", 3)
    with pytest.raises(DataError, match="same streams"):
        paired_gain({"a": 1}, {"b": 1})


def test_with_few_streams_the_interval_is_as_wide_as_students():
    values = [-1, -2, -6]
    gain = gain_over_zero(values)
    assert gain.standard_error == pytest.approx(stats.sem(values))
    assert gain.interval == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    assert gain.verdict == "unclear"


def test_the_interval_follows_skew():
    gain = gain_over_zero([*[0] * 95, *[-2, -4, -8, -16, -64]])
    assert gain.mean - gain.interval[0] > gain.interval[1] - gain.mean


def test_one_stream_gives_no_interval():
    gain = gain_over_zero([5])
    assert (gain.interval, gain.standard_error, gain.verdict) == (None, None, "unclear")
    assert str(gain) == "+5.00 (no interval)"
