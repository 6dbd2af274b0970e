import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from acclimate.model.model import STEP, open_graph
from acclimate.nn import FastNetworks
from acclimate.nn.encoders import CustomEncoder, ImageEncoder, VectorEncoder, WindowEncoder
from acclimate.nn.encoders.image import Resampler
from acclimate.nn.losses import trust_loss
from acclimate.nn.step import entropy
from acclimate.nn.unrolled import Unrolled
from acclimate.training.episodes import Episodes
from acclimate.training.export import model_parts, to_onnx


def answers(network, x, streams):
    return network.predict_episodes(x.unflatten(0, (streams, -1)).numpy())


@pytest.mark.parametrize("method", ["uncertainty", "cumsum", "static"])
def test_unrolled_episodes_equal_step_given_its_weights(build, kind, method):
    network, x = build(kind, method, samples=40)
    check_unrolled(network, x)


def test_unrolled_equals_step_with_the_current_sample_included(build):
    check_unrolled(*build("paper", includes_current=True, samples=40))


def check_unrolled(network, x):
    probabilities, weights = map(torch.from_numpy, answers(network, x, streams=4))
    fresh = (torch.arange(40) % 10 == 0).view(2, 20)  # two streams a row, with a reset between
    unrolled = Unrolled(network.networks, fresh, network.includes_current)
    with torch.no_grad():
        input_context = network.networks.input_context(x)
        encoded = unrolled.encode(x, input_context, weights.flatten())
        logits = unrolled.classify(encoded, weights.flatten(), list(network.masks))
    together = logits.softmax(-1).mean(0)
    torch.testing.assert_close(together, probabilities.flatten(0, 1), atol=1e-5, rtol=0)


def test_an_answer_depends_on_earlier_samples_and_never_on_later_ones(build, kind):
    network, x = build(kind, samples=12)
    changed = x.clone()
    changed[6] = x[0]
    before, after = (answers(network, each, streams=1)[0][0] for each in (x, changed))
    assert np.array_equal(before[:6], after[:6])
    assert not np.array_equal(before[7], after[7])


def test_the_static_twin_ignores_the_past(build, kind):
    network, x = build(kind, "static", samples=12)
    in_a_stream, weights = answers(network, x, streams=1)
    alone, _ = answers(network, x, streams=12)
    np.testing.assert_allclose(in_a_stream[0], alone[:, 0], atol=1e-6)
    assert not weights.any()


def test_cumsum_changes_the_weight_and_nothing_else(build):
    (ours, x), (cumsum, _) = build("grey", samples=8), build("grey", "cumsum", samples=8)
    assert (answers(cumsum, x, streams=1)[1] == 1).all()
    ours.log_beta.data.fill_(-math.inf)
    assert np.array_equal(answers(ours, x, streams=1)[0], answers(cumsum, x, streams=1)[0])


def test_the_weight_is_the_papers(build, kind):
    network, x = build(kind, samples=6)
    probabilities, weights = answers(network, x, streams=2)
    bits = -(probabilities * np.log2(probabilities)).sum(-1)
    beta = network.log_beta.exp().item()
    np.testing.assert_allclose(weights, np.exp(-beta * bits), rtol=1e-5)


def test_a_sample_without_weight_neither_adds_to_the_state_nor_erases_it(build):
    network, x = build("grey", samples=4)
    with torch.no_grad():
        state = network.eval()(torch.zeros(2, network.state_size), x[:2]).state
        network.log_beta.fill_(20)
        _, weight, after, _ = network(state, x[2:])
    assert state.any()
    assert not weight.any()
    assert torch.equal(after, state)


def test_the_context_still_reaches_the_head_when_every_hidden_unit_is_negative(build):
    network, x = build("table", samples=8)
    network.networks.film[0].bias.data.fill_(-10)
    empty = torch.zeros(len(x), network.state_size)
    network.eval()(network(empty, x)[2], x)[0][:, 0].sum().backward()
    assert network.networks.gate.initial_context.grad.any()


def test_a_past_that_is_not_trusted_does_not_change_the_answer(build):
    network, x = build("grey", samples=12)
    networks = network.networks
    for gate in networks.adapter.gate, networks.gate:
        gate.layers[-1].weight.data[1 + gate.count :] = 0  # the signals no longer tell of it

    def last_answers(trust):
        networks.adapter.gate.layers[-1].bias.data[1 + networks.gate.count] = trust
        pasts = torch.cat([x[:5], x[-1:], x[5:10], x[-1:]])
        return answers(network, pasts, 2)[0][:, -1]

    assert not np.allclose(*last_answers(5), atol=1e-4)
    assert np.allclose(*last_answers(-10), atol=1e-6)


def test_the_gate_is_taught_to_trust_only_a_past_of_the_samples_own_stream(build):
    network, _ = build("grey", samples=4)
    streams = torch.tensor([7, 7, 7, 7, 3, 3, 3, 3, 3, 5, 3, 9])
    real = torch.arange(12) != 2
    fresh = torch.isin(torch.arange(12), torch.tensor([0, 11]))[None]
    past = Unrolled(network.networks, fresh).by_stream(streams, real.float())
    logits = torch.zeros(12, 1, requires_grad=True)
    trust_loss(logits, streams, real, past).backward()
    # the signals say nothing
    assert (-logits.grad.sign()).flatten().tolist() == [0, 1, 0, 1, -1, 1, 1, 1, 1, -1, 1, 0]


def test_a_users_encoder_trains_with_its_dropout_and_batch_norm_on():
    encoder = torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.Dropout()).eval()
    assert all(layer.training for layer in CustomEncoder(encoder, torch.randn(2, 3)).modules())


def test_onnx_equals_pytorch_over_hundreds_of_steps(build, kind):
    network, x = build(kind, samples=600)
    graph = open_graph(model_parts(network, x[:5])[STEP], threads=1)
    probabilities, weights = answers(network, x, streams=2)
    x = x.unflatten(0, (2, -1)).numpy()
    state = np.zeros((2, network.state_size), np.float32)
    for k in range(300):
        exported, weight, state = graph.run(None, {"state": state, "x": x[:, k]})
        np.testing.assert_allclose(exported, probabilities[:, k], atol=1e-5)
        np.testing.assert_allclose(weight, weights[:, k], atol=1e-5)


def test_an_exported_warp_reads_beyond_the_edge_as_pytorch_does():
    torch.manual_seed(0)
    inputs = {"x": torch.randn(8, 3, 6, 14), "maps": 2 * torch.randn(8, 2, 3)}
    resample = Resampler((6, 14))
    graph = open_graph(to_onnx(resample, inputs, ["y"]), threads=1)
    [exported] = graph.run(None, {name: value.numpy() for name, value in inputs.items()})
    np.testing.assert_allclose(exported, resample(*inputs.values()), atol=1e-4)


def test_dropout_passes_differ_and_batch_norm_stays_frozen(build, kind):
    network, x = build(kind, samples=6)
    networks = network.networks
    stored = {name: value.clone() for name, value in network.state_dict().items()}
    answers(network.train(), x, streams=2)
    assert all(torch.equal(value, stored[name]) for name, value in network.state_dict().items())

    sums = torch.zeros(6, len(networks.decays), networks.width)
    encoded = networks.encode(x, networks.input_context(x), sums)
    logits = networks.classify(encoded, sums, list(network.masks))
    assert len(logits.flatten(1).unique(dim=0)) == networks.passes > 1


def test_beta_and_the_initial_context_get_gradients(build, kind):
    network, x = build(kind, samples=24)
    streams = torch.arange(24) // 12
    fresh = (torch.arange(24) % 12 == 0).view(2, 12)
    network.train().loss(Episodes(x, torch.arange(24) % 4, streams, streams, fresh)).backward()
    learned = {
        name: weight.grad
        for name, weight in network.named_parameters()
        if name.endswith(("log_beta", "initial_context"))
    }
    assert len(learned) >= 2
    assert all(gradient.abs().sum() > 0 for gradient in learned.values())


def test_saturated_logits_give_finite_weights(build):
    network, x = build("table", samples=20)
    network.networks.output.weight.data *= 1e6
    probabilities, weights = answers(network, x, streams=2)
    assert (probabilities == 0).any()
    assert ((weights > 0) & (weights <= 1)).all()
    graph = open_graph(model_parts(network, x[:5])[STEP], threads=1)
    state = np.zeros((20, network.state_size), np.float32)
    assert all(
        np.isfinite(each).all() for each in graph.run(None, {"state": state, "x": x.numpy()})
    )


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=30))
def test_entropy_stays_between_certainty_and_a_uniform_guess(logits):
    bits = entropy(torch.tensor(logits).softmax(0)).item()
    assert 0 <= bits <= math.log2(len(logits)) + 1e-4


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.sampled_from([1, 3]), st.integers(1, 48), st.integers(1, 48))
def test_images_of_any_size_fit(channels, height, width):
    x = torch.randint(256, (2, channels, height, width), dtype=torch.uint8)
    encoder = ImageEncoder(x).eval()
    assert encoder(encoder.normalise(x)).shape == (2, encoder.outputs)


@pytest.mark.parametrize(
    "encoder",
    [
        lambda: ImageEncoder(torch.zeros(2, 3, 48, 48)),
        lambda: VectorEncoder(torch.randn(100, 2048), torch.ones(2048)),
        lambda: WindowEncoder(torch.zeros(2, 300, 16)),
    ],
)
def test_the_state_stays_under_two_kilobytes_however_wide_the_input(encoder):
    networks = FastNetworks(encoder(), classes=1000)
    assert 4 * len(networks.decays) * networks.width <= 2000
