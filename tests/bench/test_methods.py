"""What every method must do, and what sets each apart from ERM."""

import copy
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from acclimate.bench import METHODS, Erm
from acclimate.bench.experiment import Experiment
from acclimate.bench.methods.arm import Arm
from acclimate.bench.methods.base import Run
from acclimate.bench.methods.mmd import GAMMAS, discrepancy
from acclimate.bench.registry import trainings_of
from acclimate.evaluation import Samples
from acclimate.nn import Recurrence
from acclimate.nn.gate import ContextGate
from acclimate.training.config import TrainConfig
from acclimate.training.episodes import EpisodeConfig, EpisodeSampler

CONFIGS = {
    "fast": TrainConfig(steps=4, episodes=EpisodeConfig(rows=2)),
    "paper": TrainConfig.of(
        "paper",
        episodes=EpisodeConfig(rows=2),
        steps=2,
        filters=8,
        context_channels=1,
        validations=1,
    ),
}
ROWS = [(name, preset) for name, method in METHODS.items() for preset in method.presets]
ALONE = {"erm", "uw", "drnn", "dann", "mmd", "static"}  # their answers depend on no other sample

every_row = pytest.mark.parametrize(("name", "preset"), ROWS)
both_presets = pytest.mark.parametrize("preset", CONFIGS)


@pytest.fixture(scope="module")
def experiment(splits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("methods")

    def make(name, preset):
        method = METHODS[name]
        return Experiment(
            dataset="bars",
            splits=splits,
            checksum="",
            noise=0,
            config=replace(CONFIGS[preset], device="cpu"),
            out=folder,
            folder=Path(preset, *trainings_of([method], preset)),
            methods=(method,),
        )

    return make


@pytest.fixture(scope="module")
def trained(experiment):
    @cache
    def make(name, preset):
        chosen = experiment(name, preset)
        chosen.train()
        return (METHODS[name].adapts or (lambda model: model))(chosen.open())

    return make


@pytest.fixture(scope="module")
def x(splits):
    """Two episodes of six samples, from the darkest stream and from the brightest."""
    return np.stack([splits.train["x"][:6], splits.train["x"][-6:]])[:, :, None]


@pytest.fixture
def fresh(experiment):
    """An untrained rival, and a batch of its own kind."""

    def make(name, preset="paper", rows=2):
        torch.manual_seed(0)
        run = Run.of(experiment(name, preset).trainer)
        rival, samples = METHODS[name].trains(run), run.samples
        draw = EpisodeSampler(samples, replace(rival.batches, rows=rows))
        return rival, draw(np.random.default_rng(1))

    return make


def answers(predictor, x):
    return predictor.predict_episodes(x)[0]


def same(one, other):
    return np.allclose(np.log(one), np.log(other), rtol=0, atol=2e-6)


def tensor(x):
    return torch.from_numpy(x)


@every_row
def test_answers_are_probabilities_at_any_length(trained, x, name, preset):
    for episodes in x, x[:1, :1], np.tile(x[:1], (1, 9, 1, 1, 1))[:, :51]:
        probabilities, weights = trained(name, preset).predict_episodes(episodes)
        assert probabilities.shape == (*episodes.shape[:2], 3)
        assert weights.shape == episodes.shape[:2]
        assert (probabilities >= 0).all()
        np.testing.assert_allclose(probabilities.sum(-1), 1, rtol=1e-5)


@every_row
def test_nothing_carries_over_from_one_episode_to_another(trained, x, name, preset):
    predictor = trained(name, preset)
    together = answers(predictor, x)
    np.testing.assert_allclose(answers(predictor, x[1:]), together[1:], atol=1e-5)
    np.testing.assert_array_equal(answers(predictor, x), together)


@every_row
def test_a_method_says_truly_whether_it_looks_ahead(trained, x, name, preset):
    predictor, other_end = trained(name, preset), x.copy()
    other_end[:, 3:] = 255 - x[:, 3:]
    unchanged = np.array_equal(answers(predictor, x)[:, :3], answers(predictor, other_end)[:, :3])
    assert unchanged != predictor.looks_ahead


@every_row
def test_a_method_adapts_to_the_past_unless_it_is_static(trained, x, name, preset):
    predictor, other_start = trained(name, preset), x.copy()
    other_start[:, :3] = 255 - x[:, :3]
    unchanged = np.array_equal(answers(predictor, x)[:, 3:], answers(predictor, other_start)[:, 3:])
    assert unchanged == (name in ALONE)


@every_row
def test_no_two_methods_answer_alike(trained, x, name, preset):
    others = [other for other, its in ROWS if its == preset and other != name]
    ours = answers(trained(name, preset), x)
    assert not [o for o in others if np.array_equal(ours, answers(trained(o, preset), x))]


@pytest.mark.parametrize(("name", "preset"), [r for r in ROWS if callable(METHODS[r[0]].trains)])
def test_training_moves_every_weight(experiment, trained, name, preset):
    chosen = experiment(name, preset)
    trained(name, preset)
    before, after = chosen.build(), dict(chosen.open().named_parameters())
    unmoved = [
        key
        for key, weight in before.named_parameters()
        if weight.requires_grad and torch.equal(weight, after[key])
    ]
    assert not unmoved


@pytest.mark.parametrize(
    ("classes", "context_channels", "plain", "with_context"),
    [(10, 12, 851_362, 479_778 + 123_596), (62, 1, 861_814, 455_030 + 105_985)],
)
def test_the_paper_presets_rivals_have_the_papers_sizes(
    classes, context_channels, plain, with_context
):
    samples = Samples(np.zeros((1, 1, 28, 28), np.uint8), np.zeros(1, int), {"a": np.arange(1)})
    run = Run(classes, samples, TrainConfig.of("paper", context_channels=context_channels), 0, None)
    for rival, size in (Erm(run), plain), (Arm(run), with_context):
        assert sum(each.numel() for each in rival.parameters() if each.requires_grad) == size


def test_the_fast_presets_rivals_share_the_defaults_networks(experiment, fresh):
    def shapes(module):
        return {key: each.shape for key, each in module.named_parameters() if "gate." not in key}

    ours = experiment("uncertainty", "fast").trainer.build("uncertainty").networks
    assert shapes(fresh("erm", "fast")[0].encoder) == shapes(ours.encoder)
    rivals = [fresh(name, "fast")[0].networks for name in ("arm", "icrm")]
    for networks in (*rivals, fresh("section3", "fast")[0].network.networks):
        assert shapes(networks) == shapes(ours)
        assert not any(isinstance(each, ContextGate) for each in networks.modules())


def test_erm_draws_samples_alike_and_uw_streams_alike(fresh):
    for name, shares in ("erm", [0.75, 0.15, 0.1]), ("uw", [1 / 3] * 3):
        streams = fresh(name, rows=20)[1].streams
        assert (streams.bincount() / len(streams)).tolist() == pytest.approx(shares, abs=0.05)
        assert len(streams[:50].unique()) == 3


def test_drnn_shifts_weight_to_the_streams_with_high_loss(fresh):
    drnn, batch = fresh("drnn")
    losses = functional.cross_entropy(drnn(batch.x), batch.labels, reduction="none")
    by_stream = torch.stack([losses[batch.streams == k].mean() for k in range(3)])
    weights = torch.ones(3)
    for _ in range(3):
        weights = weights * (0.01 * by_stream).exp()
        weights = weights / weights.sum()
        torch.testing.assert_close(drnn.loss(batch), weights @ by_stream)
    torch.testing.assert_close(drnn.log_weights.softmax(0), weights)


def test_dann_alternates_between_detecting_the_stream_and_hiding_it(fresh):
    dann, batch = fresh("dann")
    task = Erm.loss(dann, batch)
    detection = functional.cross_entropy(dann.discriminator(dann.features(batch.x)), batch.streams)
    for expected, learns in (detection, "discriminator"), (task - 0.01 * detection, "encoder"):
        dann.zero_grad()
        loss = dann.loss(batch)
        loss.backward()
        torch.testing.assert_close(loss, expected)
        for part in ("discriminator", "encoder"):
            assert (next(getattr(dann, part).parameters()).grad is not None) == (part == learns)


def test_mmd_adds_the_mean_discrepancy_between_episodes(fresh):
    def kernel(a, b):
        return sum((-gamma * (a[:, None] - b).square().sum(2)).exp().mean() for gamma in GAMMAS)

    torch.manual_seed(0)
    a, b, c = features = torch.randn(3, 5, 4, dtype=torch.float64)
    pairs = [kernel(p, p) + kernel(q, q) - 2 * kernel(p, q) for p, q in ((a, b), (a, c), (b, c))]
    torch.testing.assert_close(discrepancy(features), sum(pairs) / 3)

    mmd, batch = fresh("mmd")
    penalty = discrepancy(mmd.features(batch.x).view(2, 50, -1))
    assert penalty > 0
    torch.testing.assert_close(mmd.loss(batch), Erm.loss(mmd, batch) + penalty)


def test_bn_adaptation_is_erm_with_the_batchs_statistics(trained, x):
    erm = copy.deepcopy(trained("erm", "paper")).requires_grad_(False)
    for layer in erm.modules():
        layer.training = isinstance(layer, torch.nn.BatchNorm2d)
    assert same(answers(trained("bn-adapt", "paper"), x)[0], erm(tensor(x[0])).softmax(1).numpy())


@torch.no_grad()
def test_arm_bn_trains_each_episode_on_its_own_statistics(fresh):
    model, batch = fresh("arm-bn")
    torch.testing.assert_close(model(batch.x)[:50], model(batch.x[:50]))
    assert not torch.allclose(model(batch.x[:50])[:25], model(batch.x[:25]))


@both_presets
def test_tent_is_surer_than_bn_adaptation(trained, x, preset):
    def entropy(name):
        p = answers(trained(name, preset), x).astype(float)
        return -(p * np.log(p)).sum((1, 2))

    assert (entropy("tent") < entropy("bn-adapt")).all()


def test_ttt_lowers_its_turn_loss_at_test_time(trained, x, monkeypatch):
    ttt, stream, losses = trained("ttt", "paper"), tensor(x[0]), []
    monkeypatch.setattr(type(ttt), "forward", lambda own, x: losses.append(own.turn_loss(x)) or x)
    ttt.answer(stream)
    assert losses[0] < ttt.turn_loss(stream)


@torch.no_grad()
def test_t3a_answers_from_the_prototypes_of_the_samples_so_far(trained, x):
    erm = trained("erm", "paper")
    features = erm.features(tensor(x[0]))
    supports = functional.normalize(torch.cat([erm.output.weight, features]))
    classes = torch.cat([torch.arange(3), erm.output(features).argmax(1)])
    prototypes = functional.normalize(functional.one_hot(classes).float().T @ supports)
    expected = (prototypes @ features[-1]).softmax(0).numpy()
    assert same(answers(trained("t3a", "paper"), x)[0, -1], expected)


def test_arm_online_ends_an_episode_with_arms_answer_and_keeps_counting(trained, x):
    arm, online = trained("arm", "paper"), trained("arm-online", "paper")
    assert same(answers(arm, x)[:, -1], answers(online, x)[:, -1])
    repeated = np.tile(x, (1, 10, 1, 1, 1))
    assert same(answers(arm, x)[:, -1], answers(online, repeated)[:, -1])


@torch.no_grad()
def test_icrm_answers_as_it_trains(trained, fresh):
    icrm, (_, batch) = trained("icrm", "fast"), fresh("icrm", "fast")
    episodes = batch.x.unflatten(0, (2, 50)).numpy()
    logits = icrm.eval()(batch.x).unflatten(0, (2, 50))
    np.testing.assert_allclose(answers(icrm, episodes), logits.softmax(-1), atol=1e-5)


@both_presets
@torch.no_grad()
def test_section3_is_a_plain_weighted_sum_read_with_the_current_sample(trained, x, preset):
    network = trained("section3", preset).network
    assert network.networks.decays.tolist() == [[1]]
    state, sample = torch.zeros(2, network.state_size), tensor(x[:, 0])
    probabilities, weight, after, _ = network(state, sample)

    without = Recurrence(network.networks, "static")
    without.masks = network.masks
    p = without(state, sample).probabilities
    torch.testing.assert_close(weight, (network.log_beta.exp() * (p * p.log2()).sum(1)).exp())
    torch.testing.assert_close(probabilities, without(after, sample).probabilities)


@pytest.mark.parametrize("name", ["arm", "icrm"])
@torch.no_grad()
def test_a_rivals_slow_control_sees_the_context_and_not_the_sample(fresh, name):
    rival, batch = fresh(name, "fast")
    adapter, seen = rival.networks.adapter, []
    adapter.slow_control.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    adapter.gate.reader.register_forward_hook(lambda _, inputs, context: seen.append(context))
    rival(batch.x)
    context, given = seen
    assert torch.equal(given, functional.pad(context, (0, given.shape[1] - context.shape[1])))


@torch.no_grad()
def test_section3_trains_on_what_step_gives_for_the_same_weights(fresh, monkeypatch):
    section3, batch = fresh("section3", "fast")
    recurrence = section3.eval().network
    for layer in section3.modules():
        if isinstance(layer, nn.Linear):
            layer.weight += 0.05 * torch.randn_like(layer.weight)  # some start at zero
    recurrence.log_beta.fill_(-torch.inf)  # every weight is 1
    (mask,) = section3.network.masks
    mask.fill_(1)
    monkeypatch.setattr(recurrence.networks, "draw_masks", lambda *_: [mask[:1]])
    monkeypatch.setattr(
        recurrence.networks, "auxiliary_loss", lambda *_: 0
    )  # leaves the answers' loss
    stepped = answers(section3, batch.x.unflatten(0, (2, 50)).numpy())
    expected = functional.nll_loss(tensor(stepped).flatten(0, 1).log(), batch.labels)
    torch.testing.assert_close(section3.loss(batch), expected)
