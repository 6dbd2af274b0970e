import json
import logging

import numpy as np
import pytest
from typer.testing import CliRunner

import acclimate
from acclimate.cli import app
from acclimate.evaluation import Samples, paired_gain
from acclimate.training.assess import CrossValidation
from acclimate.training.assessment import verdict_for
from acclimate.training.baselines import with_donors
from acclimate.training.config import TrainConfig
from acclimate.training.prepared import PreparedData


@pytest.fixture(scope="module")
def planted(make_table, cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("assess")
    data = make_table(streams=7, samples=50, shift=0)
    data["a"] += 1.5 * data.stream.str[1:].astype(int)
    data.to_csv(folder / "data.csv", index=False)
    run = cli("assess", folder / "data.csv", "--steps", 2, "--json", "--report", folder / "r.html")
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout), run.stderr, (folder / "r.html").read_text()


def test_a_planted_shift_helps(planted):
    result, *_ = planted
    assert result["verdict"] == "helps"
    assert 0 < result["log_loss_interval"][0] < result["log_loss_gain"]
    assert 5 < result["interval"][0] < result["gain"] < result["interval"][1]
    assert 1 <= result["break_even"] <= 10


def test_every_method_is_scored_on_every_stream(planted):
    result, *_ = planted
    blend, *rivals = (methods := result["methods"]).values()
    assert " ".join(methods) == "blend static trees linear swapped uncertainty cumsum normalised"
    assert blend["lead"] is None
    for rival in rivals:
        assert rival["per_stream_samples"] == {f"s{k}": 50 for k in range(7)}
        assert rival["lead"]["mean"] == pytest.approx(blend["average"] - rival["average"])
        assert rival["log_loss_lead"]["mean"] == pytest.approx(
            rival["log_loss"] - blend["log_loss"]
        )
    assert methods["static"]["lead"]["mean"] == result["gain"]


def test_labels_buy_a_lower_log_loss(planted):
    curve = planted[0]["with_labels"]
    assert [each["labelled"] for each in curve] == [0, 0.01, 0.1, 0.3, 1]
    assert curve[-1]["log_loss"] < 0.9 * curve[0]["log_loss"]


def test_the_estimate_comes_first_and_both_reports_are_whole(planted):
    _, text, page = planted
    assert text.index("This will take about") < text.index("Verdict: helps")
    for part in "always '", "labels shown", "recall", "least confidence", "Break-even: from":
        assert part in text
    for part in "always “", "What labels would buy", "Confusion matrix", "When to abstain":
        assert part in page


def test_timed_streams_that_do_not_differ_with_scores_that_know_the_labels(make_table, caplog):
    data = make_table(streams=4, shift=0)
    data = data.assign(stream="<b>" + data.stream, t=np.arange(len(data)))
    data["p_yes"] = np.where(data.label == "yes", 0.8, 0.2)
    with caplog.at_level(logging.WARNING):
        result = acclimate.assess(acclimate.read(data, time="t", scores="p_"), steps=1)
    assert "as if their model was trained on these rows" in caplog.text
    assert result.methods["scores"].log_loss == pytest.approx(-np.log(0.8))
    assert (result.order, result.gain_in_file_order) == ("time", None)
    assert len(result.gain_by_position) == 50
    assert result.verdict != "helps"
    assert "Break-even: none" in str(result)
    assert "&lt;b&gt;s0" in (page := result.to_html())
    assert "<b>s0" not in page


def test_a_giant_stream_is_not_alone_in_its_fold(make_table):
    data = make_table(streams=30, samples=10)
    data.loc[80:, "stream"] = "giant"
    plan = CrossValidation(PreparedData(acclimate.read(data)), TrainConfig())
    assert sorted(len(held_out) for _, held_out in plan.splits) == [2, 2, 2, 3]
    assert {name for _, held_out in plan.splits for name in held_out} == set(data.stream)
    assert not any(training.keys() & held_out.keys() for training, held_out in plan.splits)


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


@pytest.mark.parametrize("seed", range(20))
def test_a_donor_is_far_out_of_step(seed):
    streams = {"a": np.arange(20), "b": np.arange(20, 40)}
    pairs = with_donors(Samples(np.zeros((40, 1)), np.zeros(40, int), streams), seed).x
    assert np.abs(np.diff(pairs % 20)).min() >= 5


def test_the_report_cannot_replace_the_data(table, tmp_path):
    table.to_csv(file := tmp_path / "data.csv")
    run = CliRunner().invoke(app, f"assess {file} --report {file}")
    assert run.exit_code == 2
    assert "ends in .html" in run.stderr
