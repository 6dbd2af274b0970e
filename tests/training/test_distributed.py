"""Two real processes, on Gloo over loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load

import acclimate
from acclimate import bench
from acclimate.model.model import WEIGHTS
from acclimate.training.config import TrainConfig
from acclimate.training.devices import seeded
from acclimate.training.episodes import EpisodeSampler
from acclimate.training.optimiser import Optimisers
from acclimate.training.shapes import defaults_for, steps_for
from acclimate.training.trainer import Trainer

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
ON_LOOPBACK = {
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "CUDA_VISIBLE_DEVICES": "",
}
HUNG = 300  # seconds


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def as_rank(rank, port="1"):
    return {"RANK": str(rank), "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}


def start(stack, command, **variables):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    process = subprocess.Popen(command, env=os.environ | ON_LOOPBACK | variables, **pipes)
    stack.enter_context(process)
    stack.callback(process.terminate)
    return process


def torchrun(*args):
    with ExitStack() as stack:
        address = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
        process = start(stack, [*TORCHRUN, *address, *args])
        printed, logged = process.communicate(timeout=HUNG)
    assert process.returncode == 0, logged
    assert "Warning" not in logged
    return printed, logged


@pytest.fixture(scope="module")
def folder(tmp_path_factory, make_table, images):
    folder = tmp_path_factory.mktemp("ranks")
    make_table(streams=4).to_csv(folder / "table.csv", index=False)
    np.savez(folder / "images.npz", **images)
    np.savez(folder / "windows.npz", **images | {"x": images["x"][:, 2:4] / 255})
    torchrun(Path(__file__).with_name("distributed_script.py"), folder)
    return folder


@pytest.fixture(scope="module")
def outcomes(folder):
    ranks = [json.loads((folder / f"rank-{k}" / "outcomes.json").read_text()) for k in range(2)]
    return {job: [each[job] for each in ranks] for job in ranks[0]}


def train_on_two_batches(trainer, module, name, episodes, *_):
    """The reference: one process that adds up the gradients of both ranks' rows."""
    config, sampler = trainer.config, EpisodeSampler(trainer.samples, episodes)
    augment = defaults_for(trainer.shape).augmentation(trainer.samples)
    optimisers = Optimisers(module, config, trainer.steps)
    for step in range(trainer.steps):
        module.train().zero_grad()
        before = [buffer.clone() for buffer in module.buffers()]
        for rank in 1, 0:  # rank 0 last, for its buffers are kept
            for buffer, value in zip(module.buffers(), before, strict=True):
                buffer.copy_(value)
            rng = np.random.default_rng([config.seed, step, rank])
            with seeded(int(rng.integers(2**63))):
                (module.loss(augment(sampler(rng))) / 2).backward()
        torch.nn.utils.clip_grad_norm_(module.parameters(), config.largest_gradient)
        optimisers.step()
    return []


@pytest.mark.parametrize(
    ("job", "data", "method"),
    [("images", "images.npz", "uncertainty"), ("static", "table.csv", "static")],
)
def test_two_ranks_equal_one_process_on_the_same_rows(folder, job, data, method, monkeypatch):
    monkeypatch.setattr(Trainer, "train", train_on_two_batches)
    threads = torch.get_num_threads()
    torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))  # as the ranks have
    try:
        one = acclimate.fit(folder / data, method=method, steps=3, device="cpu")
    finally:
        torch.set_num_threads(threads)
    two = acclimate.load(folder / job)
    torch.testing.assert_close(
        load(two.parts[WEIGHTS]), load(one.parts[WEIGHTS]), rtol=0, atol=1e-6
    )


@pytest.mark.parametrize("job", ["images", "static", "auto"])
def test_both_ranks_get_and_may_save_the_same_model(outcomes, job):
    (loaded, fitted, record), second = outcomes[job]
    assert second == [loaded, fitted, record]
    assert loaded == fitted
    assert record["ranks"] == 2


def test_both_ranks_get_the_same_verdict(outcomes):
    first, second = outcomes["assess"]
    assert first == second
    assert len(first["methods"]["static"]["per_stream"]) == 4


def test_ranks_share_out_the_backbones_work(outcomes, images):
    assert outcomes["embedded"] == [images["x"][:, 0, 0].tolist()] * 2


def test_only_rank_0_logs_and_keeps_checkpoints(folder):
    assert "Resuming" in (folder / "rank-0" / "log").read_text()
    assert not (folder / "rank-1" / "log").read_text()
    assert [each.parent.name for each in folder.glob("*/checkpoints")] == ["rank-0"]


def test_ranks_that_were_given_different_jobs_say_so(outcomes):
    assert all("ranks 0 and 1 differ in their seed;" in each for each in outcomes["other_options"])
    assert all("ranks 0 and 1 differ in their data;" in each for each in outcomes["other_data"])


def test_an_error_on_one_rank_reaches_the_other(outcomes):
    first, second = outcomes["missing_data"]
    assert "absent.csv" in first
    assert second == f"AcclimateError: rank 0 failed: {first}"
    first, second = outcomes["broken"]
    assert second == "MemoryError: no room"
    assert first == f"AcclimateError: rank 1 failed: {second}"


def test_rank_0s_checkpoint_resumes_both_to_the_same_model(folder, outcomes):
    assert "step 4 of 6" in (folder / "rank-0" / "log").read_text()
    assert len({*outcomes["resumed"], *outcomes["unbroken"]}) == 1


def test_the_command_stops_when_a_rank_is_killed_and_resumes(folder, outcomes, tmp_path):
    out, port = tmp_path / "model", free_port()
    command = ["-m", "acclimate", "fit", folder / "windows.npz", "--steps", "10", "--out", out]
    with ExitStack() as stack:  # without torchrun, which would stop the survivor itself
        first, second = (
            start(stack, [sys.executable, *command], **as_rank(k, port)) for k in (0, 1)
        )
        while first.poll() is None and not any(out.glob("checkpoints/[!.]*")):
            time.sleep(0.01)
        second.kill()
        assert "error: a rank was killed" in first.communicate(timeout=HUNG)[1]
    assert first.returncode == 2

    printed, logged = torchrun(*command)
    assert "Resuming" in logged
    assert printed.count("Saved the") == logged.count("too few streams") == 1
    assert acclimate.load(out).id == outcomes["auto"][0][0]
    assert not (out / "checkpoints").exists()


@pytest.mark.parametrize(("ranks", "steps"), [(1, 400), (2, 200), (3, 134), (8, 100)])
def test_more_ranks_take_fewer_steps_unless_told(monkeypatch, ranks, steps):
    for name, value in (as_rank(0) | {"WORLD_SIZE": str(ranks)}).items():
        monkeypatch.setenv(name, value)
    assert steps_for(TrainConfig(), 10_000, (5,)) == steps
    assert steps_for(TrainConfig(steps=7), 10_000, (5,)) == 7


def test_work_that_cannot_be_shared_is_refused(tmp_path, monkeypatch):
    for name, value in as_rank(0).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(acclimate.SettingError, match="start bench without it"):
        bench.run("femnist", tmp_path)
