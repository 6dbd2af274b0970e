"""The speed benchmark runs, and its files hold the samples that it counts."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import acclimate
from benchmarks import reporting
from benchmarks.speed import formats, inputs


@pytest.mark.parametrize("name", ["table", "log", "images", "digits"])
def test_every_format_holds_the_drawn_samples(name, tmp_path):
    kind = inputs.KINDS[name]
    drawn = kind.draw(inputs.Size(60, 3))
    for form in kind.formats:
        formats.write(kind, drawn, path := tmp_path / f"data.{form}")
        data = acclimate.read(path, **kind.options)
        read = zip(data.streams, data.labels, strict=True)
        assert sorted(read) == sorted(zip(drawn.streams, drawn.labels, strict=True))


def test_a_target_is_judged_before_it_is_rounded(capsys):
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
    command = [sys.executable, "-m", "benchmarks.speed", "--quick", only, "--dir", tmp_path]
    printed = subprocess.check_output(command, text=True, cwd=Path(__file__).parents[1])
    for row in "table, csv: `predict` in times bare reading and steps", "http | table, json":
        assert re.search(rf"\| {re.escape(row)} \| \d", printed)
    assert re.search(r"in float32 \| [\d.,]+ \| [\d.]+% \|", printed)
    assert not list(tmp_path.iterdir())
