import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from acclimate.evaluation import Samples
from acclimate.training import augment
from acclimate.training.config import TrainConfig
from acclimate.training.episodes import OUTLIER, REAL_STREAMS, EpisodeConfig, EpisodeSampler
from acclimate.training.shapes import defaults_for, steps_for


def sampler(sizes, mix, x=None):
    """Unless `x` is given, each sample is its own row number."""
    rows = np.arange(sum(sizes))
    streams = np.split(rows, np.cumsum(sizes)[:-1])
    return EpisodeSampler(
        Samples(rows if x is None else x, rows % 5, dict(enumerate(streams))), mix
    )


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.integers(1, 200), min_size=1, max_size=8), st.integers(0, 1000))
def test_samples_keep_their_label_and_stream(sizes, seed):
    episodes = sampler(sizes, replace(REAL_STREAMS, in_order=0.3))(np.random.default_rng(seed))
    rows, real = episodes.x.numpy(), (episodes.labels != OUTLIER).numpy()
    assert np.array_equal(episodes.labels.numpy()[real], rows[real] % 5)
    assert np.array_equal(episodes.streams, np.repeat(np.arange(len(sizes)), sizes)[rows])
    assert episodes.fresh[:, 0].all()


def test_the_papers_episodes_are_one_uniformly_drawn_stream_each():
    draw, rng = sampler([5000, 10], EpisodeConfig()), np.random.default_rng(0)
    batches = [draw(rng) for _ in range(100)]
    streams = torch.cat([each.streams.view(6, 50) for each in batches])
    assert (streams == streams[:, :1]).all()
    assert streams.float().mean() == pytest.approx(0.5, abs=0.06)
    assert not any(each.fresh[:, 1:].any() or (each.labels == OUTLIER).any() for each in batches)
    assert steps_for(TrainConfig.of("paper"), 32_292, (1, 28, 28)) == 21_600


@pytest.mark.parametrize(("timed", "low", "high"), [(False, 0, 0.02), (True, 0.5, 1)])
def test_order_counts_as_time_only_with_a_time_column(timed, low, high):
    draw, rng = sampler([900, 900], TrainConfig.of(timed=timed).episodes), np.random.default_rng(0)
    steps = torch.cat([draw(rng).x.diff() for _ in range(30)])
    assert low <= (steps == 1).float().mean() <= high


def test_augmentation_tilts_by_ten_degrees_at_most():
    assert math.radians(10) >= augment.TURN + augment.SHEAR


@pytest.mark.parametrize("shape", [(1, 9, 14), (3, 12, 12), (4, 30), (6,)])
def test_augmentation_keeps_the_form_and_leaves_the_data_alone(shape):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 255, (200, *shape)).astype(np.uint8 if len(shape) == 3 else np.float32)
    kept = x.copy()
    draw = sampler([100, 100], REAL_STREAMS, x)
    samples = Samples(x, draw.labels, dict(zip("ab", draw.streams, strict=True)))
    episodes = draw(rng)
    changed = defaults_for(x.shape[1:]).augmentation(samples)(episodes)
    assert (changed.x.shape, changed.x.dtype) == (episodes.x.shape, episodes.x.dtype)
    assert not torch.equal(changed.x, episodes.x)
    assert np.array_equal(x, kept)


def test_categories_are_never_augmented():
    x = np.random.default_rng(0).normal(size=(200, 6)).astype(np.float32)
    draw = sampler([100, 100], REAL_STREAMS, x)
    samples = Samples(x, draw.labels, dict(zip("ab", draw.streams, strict=True)), numeric=4)
    episodes = draw(np.random.default_rng(0))
    assert torch.equal(
        defaults_for(x.shape[1:]).augmentation(samples)(episodes).x[:, 4:], episodes.x[:, 4:]
    )
