import json

import numpy as np
import pytest

import acclimate
from acclimate.evaluation import Samples, paired_gain
from acclimate.training.assessment import verdict_for
from acclimate.training.baselines import with_donors


@pytest.fixture(scope="module")
def planted(make_table, cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("assess")
    data = make_table(streams=16, samples=50)
    data.to_csv(folder / "data.csv", index=False)
    run = cli("assess", folder / "data.csv", "--steps", 60, "--json", "--report", folder / "r.html")
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout), run.stderr, folder / "r.html"


def test_a_planted_shift_helps(planted):
    result, *_ = planted
    assert result["verdict"] == "helps"
    assert 5 < result["interval"][0] < result["gain"] < result["interval"][1]
    assert 1 <= result["break_even"] <= 10
    average = {name: entry["average"] for name, entry in result["methods"].items()}
    assert all(len(entry["per_stream"]) == 16 for entry in result["methods"].values())
    for adapting in ("uncertainty", "cumsum", "normalised"):
        assert average[adapting] > max(average["static"], average["swapped"]) + 5


def test_the_estimate_comes_first_and_the_report_is_written(planted):
    _, messages, report = planted
    assert messages.index("This will take about") < messages.index("Verdict: helps")
    assert "per-stream normalisation (normalised)" in messages
    assert "Break-even: from sample" in messages
    assert "per-stream normalisation" in report.read_text()


def test_shuffled_stream_ids_do_not_help(make_table):
    data = make_table(streams=4)
    data["stream"] = np.random.default_rng(0).permutation([f"<b>{k % 5}" for k in range(len(data))])
    result = acclimate.assess(data, steps=20)
    assert result.verdict != "helps"
    assert result.harmed
    assert "Break-even: none" in str(result)
    assert "Break-even: none" in result.to_html()
    assert "&lt;b&gt;" in result.to_html()
    assert "<b>0" not in result.to_html()


def test_too_few_streams_are_refused(make_table):
    with pytest.raises(acclimate.DataError, match=r"takes 4 streams.*'stream' has 3"):
        acclimate.assess(make_table(streams=3))


def gain(mean, spread=1.0):
    gains = mean + spread * np.array([-1, -1, 0, 0, 1, 1])
    return paired_gain(dict(enumerate(gains)), dict.fromkeys(range(6), 0))


@pytest.mark.parametrize(
    ("over_static", "over_swapped", "in_file_order", "verdict"),
    [
        (3, 3, None, "helps"),
        (3, 3, -0.4, "helps"),
        (3, 3, -2, "unclear"),
        (3, 0.1, None, "unclear"),  # a lucky training, not adaptation
        (0.3, 3, None, "unclear"),
        (-3, 3, None, "hurts"),
    ],
)
def test_the_rule(over_static, over_swapped, in_file_order, verdict):
    assert verdict_for(gain(over_static), gain(over_swapped), in_file_order)[0] == verdict


def test_a_donor_is_always_another_stream():
    streams = {"a": np.arange(0, 3), "b": np.arange(3, 13), "c": np.arange(13, 20)}
    pairs = with_donors(Samples(np.zeros((20, 1)), np.zeros(20, int), streams), seed=0).x
    for rows in streams.values():
        assert np.array_equal(pairs[rows, 0], rows)
        assert not np.isin(pairs[rows, 1], rows).any()


def test_the_report_cannot_replace_the_data(table, cli, tmp_path):
    table.to_csv(file := tmp_path / "data.csv")
    run = cli("assess", file, "--steps", 1, "--report", file)
    assert run.returncode == 2
    assert "ends in .html" in run.stderr
