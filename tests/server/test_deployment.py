"""The deployment guide's procedures, beside a real server."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import acclimate
from acclimate.cli import app
from acclimate.modalities import fit_preprocessor
from tests.runtime.toys import assert_as_reference, pictures, toy
from tests.server.own_server import wait_until

GUIDE = (Path(__file__).parents[2] / "docs/deployment.md").read_text()
X = pictures(3)


@pytest.fixture(autouse=True)
def _beside_the_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def guides(command):
    [line] = re.findall(rf"^{command} (.*)", GUIDE, re.MULTILINE)
    return shlex.split(f"{command} {line}")


def run_guides(command):
    result = CliRunner().invoke(app, guides(f"acclimate {command}")[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_warming_a_new_model_and_rolling_it_back(start):
    labels = [None, "no", "-1", None, "no", None]
    log = pd.DataFrame({"stream": "a", "label": labels, "load": [0.1, 0.9, 0.3, 0.5, 0.2, 0.7]})
    rows = [{"load": load} for load in log["load"]]
    data = acclimate.read(log)
    old, new = (toy(fit_preprocessor(data), data.schema, seed=n, learns=True) for n in (0, 1))
    old.save("model")
    serving = start(model="model")
    answers = [serving.answer("a", {"features": rows[0]})]

    new.save("model")
    for so_far in 3, 5:
        log[:so_far].to_csv("recent.csv", index=False)
        run_guides("predict")
    answers.append(serving.answer("a", {"features": rows[1]}))
    first = start(model="model").answer("a", {"features": rows[5]})
    warm = acclimate.Streams(new).predict_many("a", rows, labels=labels)
    assert (first["seen"], first["probabilities"]) == (6, pytest.approx(warm[5].probabilities))

    exec(guides("python -c")[2])
    answers.append(start(model="model").answer("a", {"features": rows[2]}))
    assert_as_reference(answers, old, "aaa", rows[:3])


def test_sqlite_is_restored_under_a_running_server_and_damage_stops_a_start(start, model, cli):
    server = start()
    answers = [server.answer("a", X[0])]
    run_guides("streams backup")
    server.answer("a", X[1])
    run_guides("streams restore")
    assert_as_reference([*answers, server.answer("a", X[2])], model, "aa", X[[0, 2]])

    model.save("model")
    Path("damaged.db").write_bytes(Path("backup.db").read_bytes()[:4096] + b"x" * 40960)
    done = cli("serve", "model", "--port", 0, "--state", "damaged.db", timeout=60)
    assert (done.returncode, "damaged.db is damaged" in done.stderr) == (2, True)


def test_redis_is_restored_from_a_snapshot(start, model, own_redis, tmp_path):
    def redis_cli(*words):
        command = [own_redis.program.removesuffix("server") + "cli", "-p", str(own_redis.port)]
        env = os.environ | {"REDISCLI_AUTH": "hunter2"}
        return subprocess.run([*command, *words], env=env, capture_output=True, text=True).stdout

    server = start("--state", own_redis.url)
    answers = [server.answer("a", X[0])]
    redis_cli("--rdb", "backup.rdb")
    server.answer("a", X[1])

    own_redis.kill()
    (folder := tmp_path / "restored").mkdir()
    shutil.copy("backup.rdb", folder / "dump.rdb")
    options = f"--port {own_redis.port} --bind 127.0.0.1 --requirepass hunter2 --appendonly no"
    with subprocess.Popen([own_redis.program, *options.split(), "--dir", folder]) as restoring:
        try:
            wait_until(lambda: redis_cli("ping") == "PONG\n")
            redis_cli("config", "set", "appendonly", "yes")
            done = {"aof_rewrite_in_progress:0", "aof_rewrite_scheduled:0"}
            wait_until(lambda: done <= set(redis_cli("info", "persistence").split()))
        finally:
            restoring.kill()
    own_redis.folder = folder
    own_redis.start()
    assert_as_reference([*answers, server.answer("a", X[2])], model, "aa", X[[0, 2]])
