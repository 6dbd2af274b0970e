"""Models and stores that a release wrote must open, whole, in every later one.

Add a folder for each new format. Never remake an old one.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import acclimate
from acclimate.cli import app

HERE = Path(__file__).parent
INPUTS = HERE / "0.2.2" / "inputs"
FOLDERS = sorted(file.parent for file in HERE.glob("*/*/expected.json"))
each_kind = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def expected_of(folder):
    return json.loads((folder / "expected.json").read_text())


def assert_goes_on(folder, stream, steps, tmp_path):
    store = shutil.copy(folder / "streams.db", tmp_path)
    with acclimate.Streams(folder / "model", store) as streams:
        for step in steps:
            answer = streams.predict(stream, step["sample"])
            assert answer.seen == step["seen"]
            assert answer.probabilities == pytest.approx(step["probabilities"], abs=1e-5), step


def test_the_first_release_still_opens(tmp_path):
    step = json.loads((HERE / "format-1" / "next.json").read_text())
    assert_goes_on(HERE / "format-1", step["stream"], [step], tmp_path)


@each_kind
def test_a_model_keeps_its_id_also_when_saved_again(folder, tmp_path):
    model = acclimate.load(folder / "model")
    model.save(tmp_path)
    assert model.id == acclimate.load(tmp_path).id == expected_of(folder)["id"]


@each_kind
def test_a_stored_stream_goes_on_with_the_answers_it_would_have_given(folder, tmp_path):
    expected = expected_of(folder)
    assert_goes_on(folder, expected["stream"], expected["next"], tmp_path)


@each_kind
def test_a_file_gets_the_same_answers(folder, tmp_path):
    source = folder.parent / "inputs" / expected_of(folder)["source"]
    out = tmp_path / "answers.csv"
    command = "predict", folder / "model", source, "--out", out
    assert CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False).exit_code == 0
    as_written = {"keep_default_na": False, "dtype": {"stream": str, "prediction": str}}
    ours, theirs = (pd.read_csv(file, **as_written) for file in (out, folder / "answers.csv"))
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("name", ["table-blend", "sound-blend"])
def test_health_and_a_corrections_key_are_kept(name, tmp_path):
    folder = HERE / "0.3.0" / name
    expected, store = expected_of(folder), shutil.copy(folder / "streams.db", tmp_path)
    with acclimate.Streams(folder / "model", store) as streams:
        streams.learn(expected["stream"], **expected["learned"])  # a retry, so it changes nothing
        health, [step, *_] = streams.health(expected["stream"]), expected["next"]
        answer = streams.peek(expected["stream"], step["sample"])
    assert [health.confidence, health.accuracy] == pytest.approx(expected["health"])
    assert answer.probabilities == pytest.approx(step["probabilities"], abs=1e-5)


def test_classes_keep_their_spellings():
    folder = HERE / "0.2.2" / "table-static"
    assert set(acclimate.load(folder / "model").labels) == {"NA", "Yes", "yes", "1.0", "1"}
    rows = pd.read_csv(INPUTS / "table.csv", dtype=str, keep_default_na=False)
    answers = pd.read_csv(folder / "answers.csv", dtype=str, keep_default_na=False)
    accuracy = 100 * (rows.label == answers.prediction).groupby(rows.stream).mean()
    result = acclimate.evaluate(folder / "model", INPUTS / "table.csv")
    assert result.samples == len(rows)
    assert result.scenarios[result.headline].per_stream == pytest.approx(accuracy.to_dict())
