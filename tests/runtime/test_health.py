"""Reading the health that a model's graph keeps."""

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from acclimate import DataError, Model, SettingError, Streams, read
from acclimate.cli import app
from acclimate.data.samples import Samples
from acclimate.modalities import fit_preprocessor, prepare_all
from acclimate.model import Manifest
from acclimate.nn.health import fit_monitor
from acclimate.training.export import to_onnx
from tests.runtime.toys import vector_toy

RANDOM = np.random.default_rng(0)
COLUMNS = {"a": RANDOM.normal(5, 1, 600), "b": RANDOM.normal(5, 1, 600)}


class LargerColumn(torch.nn.Module):
    def __init__(self, monitor):
        super().__init__()
        self.monitor = monitor

    def forward(self, state, x, label, adapt):
        probabilities, one_hot = x[:, :2].softmax(1), (label[:, None] == torch.arange(2)).float()
        one_hot, adapt = one_hot + 0 * x[:, :2], adapt[:, None] + 0 * x[:, :1]
        return probabilities, x[:, 0], self.monitor(state, x, probabilities, one_hot, adapt)


@pytest.fixture(scope="module")
def model():
    data = read(COLUMNS | {"stream": np.arange(600) % 6, "label": ["a", "b"] * 300})
    preprocessor = fit_preprocessor(data)
    x = prepare_all(preprocessor, data)
    samples = Samples(x, np.zeros(600, int), data.rows_by_stream())
    monitor, health = fit_monitor(samples, preprocessor, 0)
    inputs = {"state": torch.zeros(5, monitor.state_size), "x": torch.tensor(x[:5])}
    inputs |= {"label": torch.zeros(5, dtype=torch.int64), "adapt": torch.ones(5)}
    defaults = {"label": torch.tensor([-1]), "adapt": torch.ones(1)}
    outputs = ["probabilities", "weight", "new_state"]
    manifest = Manifest(
        labels=("a", "b"),
        schema=data.schema,
        preprocessor=preprocessor,
        method="blend",
        preset="fast",
        state_size=monitor.state_size,
        learns=True,
        health=health,
    )
    return Model(manifest, {"step.onnx": to_onnx(LargerColumn(monitor), inputs, outputs, defaults)})


def test_health_names_a_frozen_column_and_the_command_lists_the_worst_first(model, tmp_path):
    model.save(tmp_path / "model")
    sound = {name: values[:50] for name, values in COLUMNS.items()}
    with Streams(model, tmp_path / "s.db") as streams:
        answers = streams.predict_many("a sound one", sound)
        streams.predict_many("stuck", {"a": sound["a"], "b": [*sound["b"][:10], *[5.5] * 40]})
        for label in "abbb":
            streams.learn("mistaken", {"a": 9, "b": 1}, label)

        [alert] = streams.health("stuck").alerts
        assert (alert.kind, alert.column) == ("frozen", "b")
        assert streams.health("mistaken").accuracy == 0.25
        health = streams.health("a sound one")
        assert (health.alerts, health.accuracy) == ((), None)
        assert health.confidence == pytest.approx(answers.probabilities.max(1).mean(), abs=0.05)
        with pytest.raises(DataError, match="no sample of the stream 'nobody'"):
            streams.health("nobody")

    command = ["streams", "health", str(tmp_path / "model"), "--state", str(tmp_path / "s.db")]
    _, *lines = CliRunner().invoke(app, command, catch_exceptions=False).stdout.splitlines()
    assert [line.split("  ")[0] for line in lines] == ["stuck", "mistaken", "a sound one"]
    assert lines[0].endswith(alert.message)
    assert lines[1].split() == ["mistaken", "-", "25.0%", "4"]


def test_a_model_without_health_names_the_remedy():
    with pytest.raises(SettingError, match="fit it again"):
        Streams(vector_toy()).health("a")
