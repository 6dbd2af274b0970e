from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acclimate import DataError, SettingError
from acclimate.evaluation import SCENARIOS, Samples, predictor, score
from tests.evaluation.toys import (
    LABEL,
    ROW,
    STREAM,
    VALUE,
    Oracle,
    same_stream_as_before,
    steps,
    tagged,
)

QUICK = [name for name in SCENARIOS if name != "long"]
some_sizes = st.lists(st.integers(1, 260), min_size=2, max_size=5)
quickly = settings(derandomize=True, deadline=None, max_examples=12, database=None)


def shown(scenario, samples, **options):
    oracle = Oracle()
    score(oracle, samples, scenario, **{"shuffles": 1, **options})
    return oracle.episodes


def test_clean_cuts_shuffled_streams_into_episodes_of_50_and_keeps_the_short_one():
    episodes = shown("clean", tagged([120, 50]))
    assert sorted(map(len, episodes)) == [20, 50, 50, 50]
    assert all(len(set(episode[:, STREAM])) == 1 for episode in episodes)
    assert sorted(np.concatenate(episodes)[:, ROW]) == list(range(170))
    assert all((np.diff(episode[:, ROW]) < 0).any() for episode in episodes)


def test_cycle_is_clean_with_noise_at_the_papers_positions():
    samples = tagged([100])
    for noisy, clean in zip(shown("cycle", samples, noise=1), shown("clean", samples), strict=True):
        assert np.array_equal(noisy[:, 1:], clean[:, 1:])
        positions = 1 + np.flatnonzero(noisy[:, VALUE] != 1)
        assert positions.tolist() == [11, 12, 13, 24, 25, 26, 37, 38, 39, 50]
        assert set(noisy[positions - 1, VALUE]) == {-3, 3}


class Viewer:
    looks_ahead = True

    def predict_episodes(self, x):
        self.x = x
        return np.ones((*x.shape[:2], 1)), np.ones(x.shape[:2])


def grey_images(**options):
    x = np.full((100, 3, 20, 20), 128, np.uint8)
    return Samples(x, np.zeros(100, int), {"a": np.arange(100)}, **options)


def test_salt_and_pepper_hits_the_stated_share_of_whole_pixels_and_spares_the_data():
    samples, viewer = grey_images(), Viewer()
    score(viewer, samples, "always", noise=0.1, shuffles=1)
    assert (viewer.x == 0).mean() == pytest.approx(0.05, abs=0.005)
    assert (viewer.x == 255).mean() == pytest.approx(0.05, abs=0.005)
    assert (viewer.x == viewer.x[:, :, :1]).all()
    assert len(np.unique(viewer.x.reshape(100, -1), axis=0)) == 100
    assert (samples.x == 128).all()


def test_junk_images_are_noise_or_blank():
    viewer = Viewer()
    score(viewer, grey_images(), "junk-half", shuffles=1)
    assert (viewer.x == 128).all()  # the control comes last

    frames = []
    score(viewer, grey_images(embed=lambda x: frames.extend(x) or x), "junk-half", shuffles=1)
    spoiled = [frame for frame in frames if (frame != 128).any()]
    assert len(spoiled) == 100
    assert {frame.max() for frame in spoiled if frame.std() == 0} == {0, 255}
    assert all(frame.std() == 0 or frame.std() > 60 for frame in spoiled)


def test_noise_comes_before_the_backbone_and_clean_samples_pass_it_once():
    embedded = []

    def backbone(x):
        embedded.append(len(x))
        return (x != 128).mean(axis=(1, 2, 3))[:, None]

    samples, viewer = grey_images(embed=backbone), Viewer()
    for name in ["clean", "first", "recorded", "cycle"]:
        score(viewer, samples, name)
    assert sum(embedded) == 1 + 100 + 20  # a probe, the clean samples, the noisy ones
    assert (viewer.x[:, :10] == 0).all()
    assert (viewer.x[:, 10:13] > 0).all()


def test_recorded_plays_each_whole_stream_in_the_given_order():
    samples = tagged([130, 7])
    backwards = {name: rows[::-1] for name, rows in samples.rows_by_stream.items()}
    episodes = shown("recorded", replace(samples, rows_by_stream=backwards), shuffles=3)
    assert [e[:, ROW].tolist() for e in episodes] == [rows.tolist() for rows in backwards.values()]


def test_first_gives_no_sample_a_past():
    assert score(Oracle(lambda x: steps(x) == 1), tagged([70, 9]), "first").worst == 100


def test_sorted_plays_whole_streams_class_by_class():
    episodes = shown("sorted", tagged([130, 70]), shuffles=2)
    assert list(map(len, episodes)) == [130, 130, 70, 70]
    assert all((np.diff(episode[:, LABEL]) >= 0).all() for episode in episodes)
    assert not np.array_equal(episodes[0], episodes[1])


def test_switch_changes_stream_every_100_samples_without_a_reset():
    samples = tagged([1500, 900, 300])
    for episode in shown("switch", samples):
        changes = np.flatnonzero(np.diff(episode[:, STREAM])) + 1
        assert changes.tolist() == list(range(100, len(episode), 100))
    result = score(Oracle(same_stream_as_before), samples, "switch", shuffles=1)
    assert result.by_position.accuracy == [0] + [100] * 99
    assert score(Oracle(lambda x: steps(x) > 100), samples, "switch", shuffles=1).worst == 100


@quickly
@given(some_sizes)
def test_mixed_never_repeats_a_stream_however_unequal_they_are(sizes):
    oracle = Oracle(lambda x: ~same_stream_as_before(x) & (steps(x) > 1))
    assert score(oracle, tagged(sizes), "mixed", shuffles=2).worst == 100


def test_long_scores_the_last_tenth_beside_the_same_samples_in_episodes():
    oracle = Oracle(lambda x: steps(x) <= 95_000)
    result = score(oracle, tagged([70, 300]), "long")
    assert oracle.batches[0].shape[:2] == (2, 100_000)
    assert (result.average, result.scored) == (50, 20_000)
    assert (result.control.average, result.control.change.mean) == (100, -50)
    assert result.by_position.position[:2] == [90_001, 90_101]
    in_episodes = np.concatenate(oracle.episodes[2:])
    assert np.array_equal(in_episodes, np.concatenate(oracle.batches[0][:, 90_000:]))


@pytest.mark.parametrize(("name", "length"), [("junk-quarter", 67), ("junk-half", 100)])
def test_junk_is_put_among_the_clean_episodes_and_never_scored(name, length):
    samples = tagged([200, 200])
    oracle = Oracle(lambda x: x[..., VALUE] == 1)
    result = score(oracle, samples, name, shuffles=1)
    assert (result.worst, result.scored, result.control.change.mean) == (100, 400, 0)
    assert result.mean_weight == {"clean": 1, "noise": 0.25, "blank": 0.25, "foreign": 1}
    for episode, clean in zip(oracle.batches[0], shown("clean", samples), strict=True):
        good = (episode[:, VALUE] == 1) & (episode[:, STREAM] == clean[0, STREAM])
        assert len(episode) == length
        assert np.array_equal(episode[good], clean)
        assert not good[:50].all()


@quickly
@given(some_sizes, st.sampled_from(QUICK))
def test_every_sample_is_scored_equally_often_for_its_own_stream(sizes, name):
    samples = tagged(sizes)
    result = score(Oracle(lambda x: x[..., ROW] % 3 == 0), samples, name, shuffles=2)
    expected = {s: 100 * np.mean(rows % 3 == 0) for s, rows in samples.rows_by_stream.items()}
    assert result.per_stream == pytest.approx(expected)


@pytest.mark.parametrize("name", QUICK)
def test_padding_grouping_and_spilling_to_disk_change_nothing(name, monkeypatch):
    def rule(x):
        return np.cumsum(x[..., VALUE] + x[..., ROW], axis=1) % 2 < 1

    samples = tagged([95, 93, 88, 12])
    unpadded = score(Oracle(rule), samples, name, shuffles=2, noise=0.5)
    assert score(Oracle(rule, looks_ahead=False), samples, name, shuffles=2, noise=0.5) == unpadded
    monkeypatch.setattr(predictor, "BATCH_BYTES", 700)
    cramped = Oracle(rule, looks_ahead=False)
    assert score(cramped, samples, name, shuffles=2, noise=0.5) == unpadded
    assert all(len(batch) == 1 or batch.nbytes <= 700 for batch in cramped.batches)


def test_padding_never_reaches_a_predictor_that_looks_ahead():
    episodes = shown("recorded", tagged([95, 93, 93]))
    assert set(Counter(np.concatenate(episodes)[:, ROW]).values()) == {1}


def test_the_seed_decides_the_order():
    one, again, other = (shown("clean", tagged([50]), seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(one, again)
    assert not np.array_equal(one, other)


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("mixd", {}, SettingError, "no scenario 'mixd'.*mixed"),
        ("clean", {"shuffles": 0}, SettingError, "at least 1"),
        ("clean", {"noise": 10}, SettingError, "between 0 and 1"),
        ("clean", {"noise": float("nan")}, SettingError, "between 0 and 1"),
        ("clean", {"seed": -1}, SettingError, "seed"),
        ("mixed", {}, DataError, "two streams"),
        ("always", {}, DataError, "numeric columns"),
    ],
)
def test_what_cannot_work_is_refused(name, options, error, message):
    with pytest.raises(error, match=message):
        score(Oracle(), replace(tagged([5]), numeric=0), name, **options)
