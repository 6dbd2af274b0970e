"""The monitor as a model carries it: exported, behind other state, and read by `health_of`."""

import numpy as np
import pytest
import torch
from msgspec import UNSET, json
from msgspec.structs import replace

from acclimate import read
from acclimate.data import read_for
from acclimate.evaluation import Samples
from acclimate.modalities import fit_preprocessor, prepare_all
from acclimate.model import Manifest
from acclimate.model.health import Alert, Health, count_alerts, health_of, worst_first
from acclimate.model.model import open_graph
from acclimate.nn.health import fit_monitor
from acclimate.training.export import to_onnx

OFFSET, LENGTH, MIDDLE = 3, 200, 100


def ids(streams):
    return {
        "stream": np.repeat(np.arange(streams), LENGTH),
        "label": np.arange(streams * LENGTH) % 2,
    }


def table(streams, seed=0):
    rng = np.random.default_rng(seed)
    count = streams * LENGTH

    def level(spread):
        return rng.normal(0, spread, streams).repeat(LENGTH)

    return ids(streams) | {
        "pressure": 1013 + level(4) + rng.normal(0, 3, count),
        "flow": rng.lognormal(level(0.2), 0.5),
        "tilt": rng.normal(0, 1, count),
        "rain": np.where(rng.random(count) < 0.8, 0, rng.exponential(3, count)),
        "wind": np.where(rng.random(count) < 0.1, np.nan, rng.gamma(9, 2, count)),
        "altitude": 500 + level(100),
        "valve": rng.choice(["open", "half", "shut"], count).astype(object),
    }


def windows(streams, seed=0):
    x = np.random.default_rng(seed).normal([[0], [9.8], [0]], 1, (streams * LENGTH, 3, 16))
    return ids(streams) | {"x": x}


def vectors(streams, seed=0):
    basis = np.random.default_rng(99).normal(size=(4, 40))
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(streams * LENGTH, 4)) @ basis
    return ids(streams) | {"x": x + rng.normal(0, 0.2, x.shape)}


def images(streams, seed=0):
    x = 128 + 12 * vectors(streams, seed)["x"][:, :36].reshape(-1, 6, 6)
    return ids(streams) | {"x": x.clip(0, 255).astype(np.uint8).repeat(2, 1).repeat(2, 2)}


class Monitored:
    def __init__(self, columns):
        data = read(columns)
        preprocessor = fit_preprocessor(data)
        x = prepare_all(preprocessor, data)
        samples = Samples(x, np.full(len(x), -1), data.rows_by_stream())
        monitor, config = fit_monitor(samples, preprocessor, OFFSET)
        manifest = Manifest(
            labels=("0", "1"),
            schema=data.schema,
            preprocessor=preprocessor,
            method="static",
            preset="fast",
            state_size=OFFSET + monitor.state_size,
            health=config,
        )
        self.manifest = json.decode(json.encode(manifest), type=Manifest)
        inputs = self.inputs(np.zeros((5, monitor.state_size)), x[:5])
        graph = to_onnx(monitor, {k: torch.tensor(v) for k, v in inputs.items()}, ["new_state"])
        self.graph = open_graph(graph, threads=1)

    @staticmethod
    def inputs(state, x, answer=(0.2, 0.8), label=(0, 0), adapt=1):
        given = {"probabilities": answer, "label": label, "adapt": [adapt]}
        rest = {name: np.tile(np.float32(row), (len(x), 1)) for name, row in given.items()}
        return {"state": np.float32(state), "x": x, **rest}

    def step(self, states, x, **options):
        (new,) = self.graph.run(None, self.inputs(states[:, OFFSET:], x, **options))
        return np.c_[states[:, :OFFSET], new]

    def fresh(self, streams=1):
        return np.zeros((streams, self.manifest.state_size), np.float32)

    def states(self, columns):
        """Of all streams, after each sample."""
        data = read_for(self.manifest.schema, columns, labelled=False)
        x = prepare_all(self.manifest.preprocessor, data)
        x = x.reshape(-1, LENGTH, *x.shape[1:])
        history = [self.fresh(len(x))]
        for k in range(LENGTH):
            history.append(self.step(history[-1], x[:, k]))
        return np.stack(history[1:])

    def alerts(self, state):
        return [(each.kind, each.column) for each in health_of(self.manifest, state).alerts]


@pytest.fixture(scope="module")
def monitored():
    return {make: Monitored(make(20)) for make in (table, windows, vectors, images)}


@pytest.mark.parametrize("make", [table, windows, vectors, images])
def test_sound_streams_hardly_ever_get_an_alert(monitored, make):
    model = monitored[make]
    history = model.states(make(40, seed=1))
    alerted = [any(count_alerts(model.manifest, history[:, k]).values()) for k in range(40)]
    assert sum(alerted) <= 2


@pytest.mark.parametrize(
    ("column", "fault", "kind"),
    [
        ("pressure", lambda v: v[0], "frozen"),
        ("valve", lambda v: v[0], "frozen"),
        ("rain", lambda v: 2.5, "frozen"),
        ("wind", lambda v: np.nan, "missing"),
        ("valve", lambda v: "", "missing"),
        ("pressure", lambda v: v + 100, "shifted"),
        ("pressure", lambda v: v / 5, "shifted"),
        ("flow", lambda v: v * 5, "shifted"),
        ("wind", lambda v: v / 5, "shifted"),
        ("tilt", lambda v: v * 5, "shifted"),
    ],
)
def test_a_fault_is_named_within_50_samples_and_stays_named(monitored, column, fault, kind):
    model, columns = monitored[table], table(1, seed=2)
    columns[column][MIDDLE:] = fault(columns[column][MIDDLE:])
    history = model.states(columns)[:, 0]
    assert model.alerts(history[MIDDLE - 1]) == []
    assert model.alerts(history[MIDDLE + 49]) == model.alerts(history[-1]) == [(kind, column)]
    assert f"column {column!r}" in health_of(model.manifest, history[-1]).alerts[0].message


def test_an_alert_ends_with_its_fault_and_a_spike_or_a_steady_offset_raises_none(monitored):
    model, columns = monitored[table], table(3, seed=3)
    columns["flow"][70:120] *= 5
    columns["pressure"][LENGTH + MIDDLE] = -9999
    columns["pressure"][2 * LENGTH :] += 60
    history = model.states(columns)
    assert model.alerts(history[119, 0]) == [("shifted", "flow")]
    assert model.alerts(history[-1, 0]) == []
    assert not any(count_alerts(model.manifest, np.concatenate(history[:, 1:])).values())


def seasons(streams, seed=0):
    """Three readings that rise and fall together by more than fivefold."""
    rng = np.random.default_rng(seed)
    phase = rng.uniform(0, 7, (streams, 1)) + np.arange(LENGTH) / 60
    season = 1.2 * np.sin(phase).ravel()
    return ids(streams) | {name: rng.lognormal(season, 0.2) for name in "abc"}


def test_a_change_that_other_columns_share_is_no_fault_and_one_of_its_own_is():
    model, columns = Monitored(seasons(30)), seasons(20, seed=1)
    assert count_alerts(model.manifest, np.concatenate(model.states(columns)))["shifted"] == 0
    columns["b"].reshape(20, LENGTH)[:, MIDDLE:] *= 5
    found = [model.alerts(state) for state in model.states(columns)[MIDDLE + 49]]
    assert {alert for alerts in found for alert in alerts} == {("shifted", "b")}
    assert sum(map(len, found)) >= 8  # the rest have moved towards training's level


def test_channels_are_named_and_alerts_are_counted_by_stream(monitored):
    model, columns = monitored[windows], windows(3, seed=2)
    x = columns["x"].reshape(3, LENGTH, 3, -1)
    x[0, MIDDLE:, 0], x[0, MIDDLE:, 2] = 0.3, 0
    x[1, MIDDLE:, 2] *= 5
    states = model.states(columns)[MIDDLE + 49]
    expected = [[("frozen", "0"), ("frozen", "2")], [("shifted", "2")], []]
    assert [model.alerts(state) for state in states] == expected
    counts = count_alerts(model.manifest, states)
    assert counts == {"frozen": 1, "missing": 0, "shifted": 1, "unfamiliar": 0}


@pytest.mark.parametrize("make", [vectors, images])
def test_unfamiliar_input_gets_one_alert_even_from_the_start(monitored, make):
    columns = make(2, seed=2)
    x = columns["x"]
    x[:LENGTH] = np.random.default_rng(0).permutation(x[:LENGTH].ravel()).reshape(x[:LENGTH].shape)
    x[LENGTH:] = 0
    for state in monitored[make].states(columns)[49]:
        assert monitored[make].alerts(state) == [("unfamiliar", None)]


def test_confidence_is_recent_and_a_label_alone_changes_only_the_accuracy(monitored):
    model = monitored[table]
    x, state = np.ones((1, *model.manifest.preprocessor.shape), np.float32), model.fresh()
    assert health_of(model.manifest, state[0]) == Health(
        confidence=None, accuracy=None, labelled=0, alerts=()
    )
    state = model.step(state, x, label=(0, 1))
    assert health_of(model.manifest, state[0]).confidence == pytest.approx(0.8)
    before = state
    for label in (1, 0), (0, 1), (0, 1):
        state = model.step(state, 2 * x, label=label, adapt=0)
    assert np.array_equal(state[:, :-2], before[:, :-2])
    for _ in range(100):
        state = model.step(state, x, answer=(0.6, 0.4))
    health = health_of(model.manifest, state[0])
    assert (health.accuracy, health.labelled) == (0.75, 4)
    assert health.confidence == pytest.approx(0.6, abs=0.01)


def test_the_worst_come_first():
    def health(alerts=0, accuracy=None, confidence=0.9):
        raised = (Alert("frozen", "a", ""),) * alerts
        return Health(confidence=confidence, accuracy=accuracy, labelled=0, alerts=raised)

    order = [health(2), health(1), health(accuracy=0.0), health(confidence=0.6), health()]
    assert sorted([order[k] for k in (4, 2, 0, 3, 1)], key=worst_first) == order


def test_a_model_without_a_monitor_has_no_health_and_keeps_its_encoding(monitored):
    manifest = replace(monitored[table].manifest, health=UNSET)
    assert health_of(manifest, np.zeros(3)) is None
    assert sum(count_alerts(manifest, np.zeros((2, 3))).values()) == 0
    assert "health" not in json.decode(json.encode(manifest))


def test_the_state_of_a_very_wide_table_is_bounded():
    values = np.random.default_rng(0).normal(size=(300, 2 * LENGTH))
    columns = ids(2) | {f"c{k}": column for k, column in enumerate(values)}
    model = Monitored(columns)
    assert model.manifest.state_size - OFFSET == 4 * 128 + 4
    columns["c127"][MIDDLE:] = np.nan
    assert model.alerts(model.states(columns)[-1, 0]) == [("missing", "c127")]


@pytest.mark.parametrize("make", [table, vectors])
@pytest.mark.parametrize("streams", [[0] * 6, range(6)])
def test_a_few_samples_give_a_monitor_that_can_be_saved(make, streams):
    columns = {name: values[:6] for name, values in make(1).items()} | {"stream": np.array(streams)}
    model = Monitored(columns)
    assert np.isfinite(model.states(make(1))).all()
