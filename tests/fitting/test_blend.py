"""The default `fit`."""

import numpy as np
import pytest
from typer.testing import CliRunner

import acclimate
from acclimate.cli import app
from acclimate.training.ensemble import EnsembleTrainer


@pytest.fixture(scope="module")
def planted(make_table, tmp_path_factory):
    """What the command saved and printed for streams that differ, and its validation streams."""
    folder = tmp_path_factory.mktemp("blend")
    new = make_table(streams=12, seed=1).assign(stream=lambda rows: "new " + rows.stream)
    new.to_csv(folder / "new.csv", index=False)
    make_table(streams=12, samples=40).to_csv(folder / "data.csv", index=False)
    line = f"fit {folder}/data.csv --out {folder}/model --validation {folder}/new.csv"
    printed = CliRunner().invoke(app, line, catch_exceptions=False).stdout
    return acclimate.load(folder / "model"), printed, new


def test_a_planted_shift_gives_a_blend_that_adapts(planted):
    model, _, new = planted
    scores = model.manifest.training["held_out"]
    assert (model.manifest.method, model.learns) == ("blend", True)
    assert scores["blend"]["accuracy"] > scores["static"]["accuracy"] + 10
    assert scores["blend"]["log_loss"] < 0.7 * scores["commonest class"]["log_loss"]
    result = acclimate.evaluate(model, new, scenarios=["clean", "first"]).scenarios
    assert result["clean"].average > result["first"].average + 10


def test_validation_streams_are_scored_and_not_trained_on(planted):
    model, printed, new = planted
    record = model.manifest.training
    [validation] = record["validation"]
    assert (record["streams"], record["samples"]) == (12, 12 * 40)
    assert validation["average"] == acclimate.evaluate(model, new, scenarios="clean").average
    assert f"Validation accuracy: {validation['average']:.1f}%" in printed


def test_the_command_says_what_it_shipped_and_how_that_scored(planted):
    model, printed, _ = planted
    record, printed = model.manifest.training, " ".join(printed.split())
    weights = record["predictors"]
    assert f"Predictors: {max(weights, key=weights.get)} " in printed
    assert f"{record['memory']['with_labels']:.2f} with them" in printed
    for name, score in record["held_out"].items():
        assert f"{name} {score['accuracy']:.1f} {score['log_loss']:.3f}" in printed
    assert "warning" not in printed


def test_adapting_costs_little_where_few_streams_do_not_differ(make_table):
    model = acclimate.fit(make_table(streams=2, shift=0))
    assert acclimate.evaluate(model, make_table(shift=0, seed=1), scenarios="clean").average > 94


def test_an_interrupted_fit_resumes_to_the_same_model(make_table, tmp_path, monkeypatch):
    data, fit, calls = make_table(streams=3, samples=30), EnsembleTrainer.fit, []
    unbroken = acclimate.fit(data)

    def fragile(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return fit(*arguments)

    monkeypatch.setattr(EnsembleTrainer, "fit", fragile)
    with pytest.raises(KeyboardInterrupt):
        acclimate.fit(data, checkpoints=tmp_path)
    assert acclimate.fit(data, checkpoints=tmp_path).id == unbroken.id
    assert len(calls) == 5  # the first two folds were not fitted again


@pytest.mark.parametrize("options", [{}, {"method": "static", "steps": 15}])
def test_balanced_finds_more_of_a_rare_class(options):
    def rows(seed):
        rng = np.random.default_rng(seed)
        label = rng.random(600) < 0.08
        x = rng.normal(size=(600, 2)) + label[:, None]
        return {"x": x, "label": label, "stream": np.arange(600) % 20}

    models = (acclimate.fit(rows(0), balanced=balanced, **options) for balanced in (False, True))
    plain, balanced = (
        acclimate.evaluate(model, rows(1), scenarios="clean").scenarios["clean"] for model in models
    )
    assert balanced.recall["True"] > plain.recall["True"] + 20
    assert balanced.balanced_accuracy > plain.balanced_accuracy + 5


@pytest.mark.filterwarnings("error")
def test_one_sample_of_each_class_in_a_stream_gives_no_warning():
    label = np.arange(44) % 22
    x = np.eye(22)[label] + np.random.default_rng(0).normal(0, 0.01, (44, 22))
    assert len(acclimate.fit({"x": x, "label": label, "stream": np.arange(44) // 22}).labels) == 22
