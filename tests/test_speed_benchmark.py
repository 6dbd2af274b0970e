"""The speed benchmark runs, and its files hold the samples that it counts."""

import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import acclimate

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return import_module


@pytest.mark.parametrize("name", ["table", "log", "images", "digits"])
def test_every_format_holds_the_drawn_samples(script, name, tmp_path):
    inputs = script("speed_inputs")
    kind = inputs.KINDS[name]
    drawn = kind.draw(inputs.Size(60, 3))
    for form in kind.formats:
        script("speed_formats").write(kind, drawn, path := tmp_path / f"data.{form}")
        data = acclimate.read(path, **kind.options)
        read = zip(data.streams, data.labels, strict=True)
        assert sorted(read) == sorted(zip(drawn.streams, drawn.labels, strict=True))


def test_a_target_is_judged_before_it_is_rounded(script, capsys):
    reporting = script("reporting")
    reporting.print_targets(
        [reporting.Target("rate", 119.9, 120), reporting.Target("time", 0.25, 0.3, at_most=True)]
    )
    assert capsys.readouterr().out.splitlines()[2:4] == [
        "| rate | 120 | at least 120 | **missed** |",
        "| time | 0.250 | at most 0.3 | met |",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")
def test_the_benchmark_runs(tmp_path):
    only = "--only=table,start,throughput,training,read,predict_many,http"
    command = [sys.executable, BENCHMARKS / "speed.py", "--quick", only, "--dir", tmp_path]
    printed = subprocess.check_output(command, text=True)
    for row in "Many streams, table: `predict_many` over the bare step", "http | table, json":
        assert re.search(rf"\| {re.escape(row)} \| \d", printed)
    assert re.search(r"in float32 \| [\d.,]+ \| [\d.]+% \|", printed)
    assert not list(tmp_path.iterdir())
