"""Each part of the blend, against a plain reference."""

import numpy as np
import pytest
import torch

from acclimate.adapters.context import RunningMeans
from acclimate.adapters.examples import Examples
from acclimate.adapters.geometry import Geometry, fit_geometry
from acclimate.adapters.linear import fit_linear
from acclimate.adapters.memory import ClassMemory
from acclimate.adapters.trees import fit_trees
from acclimate.adapters.weights import fit_weights
from acclimate.model.model import open_graph
from acclimate.training.export import to_onnx
from acclimate.training.sequences import (
    held_out_orders,
    recorded_in_runs,
    unroll,
    usual_episodes,
    with_labels,
)


def examples(classes, seen=None):
    x = torch.randn(600, 4, generator=torch.Generator().manual_seed(0))
    return Examples(x, x[:, : seen or classes].argmax(1), torch.ones(600), classes, 0)


@pytest.mark.parametrize("classes", [2, 4])
def test_exported_trees_agree_with_lightgbm_on_and_beside_every_threshold(classes):
    data = examples(classes)
    trees = fit_trees(data)
    graph = open_graph(to_onnx(trees, {"x": data.inputs[:5]}, ["logits"]), threads=1)
    splits = trees.booster.trees_to_dataframe().dropna(subset="threshold")
    column = splits.split_feature.str.removeprefix("Column_").astype(int).to_numpy()
    nearest = splits.threshold.to_numpy().astype(np.float32)
    for values in nearest, np.nextafter(nearest, np.inf), np.nextafter(nearest, -np.inf):
        x = np.resize(data.inputs.numpy(), (len(values), 4))
        x[np.arange(len(x)), column] = values
        assert graph.run(None, {"x": x})[0] == pytest.approx(trees(torch.tensor(x)), abs=1e-4)


@pytest.mark.parametrize("fit", [fit_trees, lambda data: fit_linear(data, 1)])
@pytest.mark.parametrize("seen", [1, 2, 3])
def test_a_predictor_keeps_its_columns_when_classes_are_absent(fit, seen):
    data = examples(4, seen)
    data = data._replace(labels=3 - data.labels)
    assert (fit(data)(data.inputs).argmax(1) == data.labels).float().mean() > 0.93


def test_a_running_mean_starts_as_four_samples_and_skips_gaps_and_outliers():
    means, values = RunningMeans(1, timed=False), [3.0, 5.0, 99.0, 4.0]
    state = torch.zeros(1, means.state_size)
    for value, usable in zip(values, [1, 1, 0, 1], strict=True):
        _, state = means(state, torch.tensor([[value]]), None, torch.tensor([[float(usable)]]))
    assert state[0, 1] == pytest.approx(12 / 7)
    difference, after = means(state, torch.zeros(1, 1), torch.zeros(1, 1), torch.ones(1, 1))
    assert (difference.item(), after[0, 1]) == (0, state[0, 1])


def test_the_memory_finds_each_class_where_bayes_rule_puts_it():
    shift, look, means = 2.0, 0.5, np.array([-1.0, 0.0, 2.0])
    parts = np.ones((1, 1)), means[:, None], [shift], [look], np.ones(3) / 3
    memory = ClassMemory(Geometry(*(torch.tensor(each, dtype=torch.float32) for each in parts)))
    state, answers = torch.zeros(1, memory.state_size), torch.full((1, 2, 3), 1 / 3).log()

    def step(value, label):
        point = memory.project(torch.tensor([[value]]))
        return memory(state, point, answers, torch.eye(3)[[label]], torch.zeros(1, 1))

    seen = {0: 0.7, 2: 2.9}
    for label, value in seen.items():
        state = step(value, label).state
    covariance, known = shift + look * np.eye(3), list(seen)
    gain = covariance[:, known] @ np.linalg.inv(covariance[np.ix_(known, known)] + np.eye(2))
    expected = means + gain @ (np.array(list(seen.values())) - means[known])
    unknown = np.array([look / (1 + look), look, look / (1 + look)])
    distances = 1 + (1.5 - expected) ** 2 / (1 + unknown)
    assert step(1.5, 0).by_class[0, :, 7].exp() == pytest.approx(distances, rel=1e-4)


def test_the_geometry_recovers_planted_variances():
    rng = np.random.default_rng(0)
    stream, label = np.arange(20_000) % 100, rng.integers(5, size=20_000)
    x = 3 * label + 2 * rng.normal(size=100)[stream] + rng.normal(size=(100, 5))[stream, label]
    x = np.c_[x + rng.normal(size=len(x)), rng.normal(size=len(x))]
    geometry = fit_geometry(x, label, stream, 5, 1)
    assert geometry.projection.abs()[:, 0] == pytest.approx([1, 0], abs=0.05)
    assert geometry.shift_variance.item() == pytest.approx(4, rel=0.25)
    assert geometry.look_variance.item() == pytest.approx(1, rel=0.25)


def test_the_weights_calibrate_a_good_predictor_and_drop_a_useless_one():
    generator = torch.Generator().manual_seed(0)
    truth, noise = 2 * torch.randn(2, 5000, 3, generator=generator)
    labels = truth.softmax(1).multinomial(1, generator=generator)[:, 0]
    data, prior = (torch.stack([2 * truth, noise], 1), labels, torch.ones(5000)), torch.ones(2) / 2
    assert fit_weights(*data, prior=prior, shrinkage=0) == pytest.approx([0.5, 0], abs=0.03)
    assert fit_weights(*data, prior=prior, shrinkage=1000) == pytest.approx(prior, abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_episodes_unroll_from_fresh_states_and_no_label_precedes_its_first_answer(seed):
    rng = np.random.default_rng(seed)
    streams = np.split(np.arange(900), np.sort(rng.choice(np.arange(1, 900), 300, replace=False)))
    labels = rng.integers(3, size=900)
    timed = bool(seed % 2)
    orders = held_out_orders(usual_episodes(streams, timed, 500, rng), labels, timed, timed, rng)
    events = with_labels(orders, labels[orders.rows], rng.random(len(orders.rows)) < 0.3, rng)
    assert not events.shares[~events.answered].any()

    [count] = unroll(lambda state, _: (state + 1, state + 1), 1, events.lengths)
    assert count[:, 0].tolist() == [k + 1 for length in events.lengths for k in range(length)]
    for places in np.split(np.arange(len(count)), events.lengths.cumsum()[:-1]):
        first = np.unique(events.step[places], return_index=True)[1]
        assert events.answered[places][first].all()


def test_runs_of_a_class_are_told_from_a_shuffled_and_from_a_sorted_file():
    rng, streams = np.random.default_rng(0), np.split(np.arange(600), 3)
    in_runs = rng.integers(3, size=30).repeat(20)
    assert recorded_in_runs(streams, in_runs)
    assert not recorded_in_runs(streams, rng.permutation(in_runs))
    assert not recorded_in_runs(streams, np.sort(in_runs.reshape(3, -1)).ravel())
