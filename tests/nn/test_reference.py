"""The paper preset against an independent transcription of the authors' procedure."""

import pytest
import torch

from acclimate.nn import PaperNetworks, layers
from acclimate.training.episodes import Episodes
from acclimate.training.network import StreamNetwork
from benchmarks.speed.reference import DROPOUT, PASSES, Reference, trainer

NARROW = {"shape": (1, 20, 20), "classes": 5, "context_channels": 2, "filters": 6}
ROWS, LENGTH = 2, 12

variants = pytest.mark.parametrize(
    ("method", "includes_current"),
    [("uncertainty", False), ("uncertainty", True), ("cumsum", False), ("cumsum", True)],
)


def count(module):
    return sum(weight.numel() for weight in module.parameters())


def pairs(ours, theirs):
    """Each weight and statistic of the recurrence, with its counterpart."""
    networks = ours.networks
    yield ours.log_beta, theirs.log_beta
    yield networks.log_temperature, theirs.log_temperature
    yield networks.initial_context, theirs.initial_context
    for name in ("context_network", "predictor"):
        states = (getattr(each, name).state_dict(keep_vars=True) for each in (networks, theirs))
        yield from zip(*(state.values() for state in states), strict=True)


def twins(method, includes_current):
    """Both with the same weights, none of them at its initial value."""
    torch.manual_seed(0)
    ours = StreamNetwork(PaperNetworks(**NARROW), method, includes_current)
    theirs = Reference(**NARROW, weighted=method != "cumsum", includes_current=includes_current)
    with torch.no_grad():
        for own, other in pairs(ours, theirs):
            if own.is_floating_point():
                own.add_(0.1 * torch.randn_like(own))
                other.copy_(own.view_as(other))
    return ours, theirs


def episodes():
    images = torch.rand(ROWS, LENGTH, *NARROW["shape"]) * torch.rand(ROWS, LENGTH, 1, 1, 1)
    return (255 * images).byte(), torch.randint(NARROW["classes"], (ROWS, LENGTH))


def by_pass(masks):
    return list(zip(*masks, strict=True))


@pytest.mark.parametrize(
    ("classes", "context_channels", "predictor", "context_network"),
    [(10, 12, 479_778, 123_596), (62, 1, 455_030, 105_985)],
)
def test_parameter_counts_are_the_papers(classes, context_channels, predictor, context_network):
    for networks in (Reference, PaperNetworks):
        built = networks((1, 28, 28), classes, context_channels)
        assert count(built.predictor) == predictor
        assert count(built.context_network) == context_network
    assert (PaperNetworks.passes, PaperNetworks.dropout) == (PASSES, DROPOUT) == (3, 0.2)


@variants
@torch.no_grad()
def test_step_equals_the_transcription(method, includes_current):
    ours, theirs = (each.eval() for each in twins(method, includes_current))
    x, _ = episodes()
    state, context = torch.zeros(ROWS, ours.state_size), theirs.start(ROWS)
    for k in range(LENGTH):
        masks = ours.networks.draw_masks(PASSES, ROWS)
        input_context = ours.networks.input_context(x[:, k])
        probabilities, weight, state, _ = ours.step(state, x[:, k], input_context, masks)
        expected, u, context = theirs.infer(x[:, k] / 255, context, by_pass(masks))
        torch.testing.assert_close(probabilities, expected)
        torch.testing.assert_close(weight, u)
        torch.testing.assert_close(state + ours.networks.initial_context, context.flatten(1))


@variants
def test_loss_and_gradients_equal_the_transcriptions(method, includes_current, monkeypatch):
    monkeypatch.setattr(layers, "fast_bfloat16", lambda device: False)
    ours, theirs = twins(method, includes_current)
    draw, drawn = ours.networks.draw_masks, []

    def recorded(*shape):
        drawn.append(draw(*shape))
        return drawn[-1]

    monkeypatch.setattr(ours.networks, "draw_masks", recorded)
    x, labels = episodes()
    rows = torch.arange(ROWS).repeat_interleave(LENGTH)
    fresh = (torch.arange(LENGTH) == 0).expand(ROWS, -1)
    loss = ours.loss(Episodes(x.flatten(0, 1), labels.flatten(), rows, rows, fresh))
    *sequential, (last,) = map(by_pass, drawn)
    expected = theirs.loss(x / 255, labels, sequential or None, last)
    torch.testing.assert_close(loss, expected)

    loss.backward()
    expected.backward()
    assert (theirs.log_beta.grad is not None) == (method == "uncertainty")
    for own, other in pairs(ours, theirs):
        torch.testing.assert_close(own, other.view_as(own))  # the running statistics moved alike
        if other.grad is not None:
            torch.testing.assert_close(own.grad, other.grad.view_as(own), rtol=1e-3, atol=1e-5)


def test_one_sample_takes_the_authors_passes():
    model, calls = Reference(**NARROW).eval(), []
    for name, module in model.named_children():
        module.register_forward_hook(lambda *_, name=name: calls.append(name))
    model.infer(torch.rand(1, *NARROW["shape"]), model.start())
    assert (calls.count("context_network"), calls.count("predictor")) == (1, 6)


def test_a_training_step_moves_beta_the_temperature_and_the_initial_context():
    torch.manual_seed(0)
    model = Reference(**NARROW)
    x, labels = episodes()
    trainer(model)(x / 255, labels)
    assert all(own.any() for own in model.parameters(recurse=False))
