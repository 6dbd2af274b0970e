import logging
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import acclimate
from acclimate.evaluation import Samples
from acclimate.training import trainer
from acclimate.training.config import TrainConfig
from acclimate.training.devices import seeded
from acclimate.training.episodes import EpisodeConfig
from acclimate.training.network import StreamNetwork
from acclimate.training.prepared import PreparedData
from acclimate.training.trainer import Trainer


def test_the_same_seed_gives_the_same_model_and_leaves_the_callers_random_numbers(images):
    before = torch.random.get_rng_state()
    first, again, other = (
        acclimate.fit(images, method="uncertainty", steps=3, seed=seed).id for seed in (1, 1, 2)
    )
    assert first == again != other
    assert torch.equal(before, torch.random.get_rng_state())


def test_an_interrupted_fit_resumes_to_the_same_model(table, tmp_path, monkeypatch, caplog):
    options = {"method": "uncertainty", "steps": 12}
    unbroken = acclimate.fit(table, **options)
    loss, calls = StreamNetwork.loss, []

    def interrupted_once(self, episodes):
        calls.append(None)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return loss(self, episodes)

    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(StreamNetwork, "loss", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        acclimate.fit(table, **options, checkpoints=tmp_path)
    with caplog.at_level(logging.INFO):
        resumed = acclimate.fit(table, **options, checkpoints=tmp_path)
    assert "step 7 of 12" in caplog.text
    assert len(calls) == 13
    assert resumed.id == unbroken.id
    assert resumed.manifest == unbroken.manifest


def test_a_checkpoint_of_other_data_is_not_taken_up(make_table, tmp_path):
    options = {"method": "static", "steps": 3}
    acclimate.fit(make_table(seed=1), **options, checkpoints=tmp_path)
    second = acclimate.fit(make_table(seed=2), **options, checkpoints=tmp_path)
    assert second.id == acclimate.fit(make_table(seed=2), **options).id


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_the_command_resumes_after_a_signal(images, tmp_path, cli, how):
    np.savez(tmp_path / "windows.npz", **images | {"x": images["x"][:, 2:4] / 255})
    out = tmp_path / "model"
    args = ["fit", str(tmp_path / "windows.npz"), "--steps", "5", "--out", str(out)]
    with subprocess.Popen(
        [sys.executable, "-m", "acclimate", *args],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not any(out.glob("checkpoints/[!.]*")):
            time.sleep(0.02)
        process.send_signal(how)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0

    resumed = cli(*args)
    assert resumed.returncode == 0, resumed.stderr
    assert "Resuming" in resumed.stderr
    assert acclimate.load(out).labels == ("bottom", "left", "top")
    assert not (out / "checkpoints").exists()


class Drifting(torch.nn.Module):
    def __init__(self, slope=-1.0):
        super().__init__()
        self.weight, self.slope = torch.nn.Parameter(torch.zeros(())), slope

    def loss(self, episodes):
        return self.slope * self.weight


TWO = Samples(np.zeros((2, 1), np.float32), np.arange(2), {"a": np.arange(2)})


def test_keep_best_ends_on_the_best_worst_stream(monkeypatch):
    module, worst, seen = Drifting(), iter([50, 80, 70, 60]), []

    def score(*_, **__):
        seen.append(module.weight.item())
        return SimpleNamespace(average=90, worst=next(worst))

    monkeypatch.setattr(trainer, "score", score)
    config = TrainConfig(steps=8, learning_rate=0.1, keep_best=True, augment=False)
    history = Trainer(TWO, 2, config).train(module, "", EpisodeConfig(), validation=TWO)
    assert [each["step"] for each in history] == [2, 4, 6, 8]
    assert [each["kept"] for each in history] == [False, True, False, False]
    assert module.weight.item() == seen[1] < seen[3]


def test_divergence_is_an_error_and_not_a_model():
    with pytest.raises(acclimate.AcclimateError, match="diverged at step 1"):
        Trainer(TWO, 2, TrainConfig(steps=2)).train(Drifting(np.nan), "", EpisodeConfig())


@pytest.mark.parametrize(("method", "same"), [("static", True), ("uncertainty", False)])
def test_only_a_network_with_memory_trains_in_time_order(table, method, same):
    samples = PreparedData(acclimate.read(table)).samples()
    timed, untimed = (
        Trainer(samples, 2, TrainConfig.of(timed=timed, steps=2)).fit(method).networks.output.weight
        for timed in (True, False)
    )
    assert torch.equal(timed, untimed) == same


def test_training_leaves_the_callers_precision_settings_alone(table, monkeypatch):
    monkeypatch.setattr(torch.backends, "fp32_precision", "ieee")
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    acclimate.fit(table, method="static", steps=1)
    assert (torch.backends.fp32_precision, torch.backends.cudnn.benchmark) == ("ieee", True)


@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
def test_a_seed_reaches_the_device_and_leaves_its_generator_as_it_was(device):
    if not torch.get_device_module(device).is_available():
        pytest.skip(f"needs {device}")

    def draw(seed):
        with seeded(seed, torch.device(device)):
            return torch.rand(4, device=device).tolist()

    torch.manual_seed(0)
    undisturbed = torch.rand(4, device=device)
    torch.manual_seed(0)
    assert draw(1) == draw(1) != draw(2)
    assert torch.equal(torch.rand(4, device=device), undisturbed)


@pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs a GPU")
def test_training_on_a_gpu(images):
    device = str(torch.accelerator.current_accelerator())
    model = acclimate.fit(images, method="uncertainty", steps=40, device=device)
    assert acclimate.evaluate(model, images, scenarios="clean").average > 90
