import json

import numpy as np
import pytest
from typer.testing import CliRunner

import acclimate
from acclimate.cli import app
from tests.runtime.toys import LABELS, vector_toy, vectors


@pytest.fixture
def archive(images, tmp_path):
    np.savez(tmp_path / "images.npz", **images)
    return tmp_path / "images.npz"


def test_the_command_prints_what_python_returns(cli, image_model, static_image_model, archive):
    options = {"against": static_image_model, "scenarios": "clean,cycle", "shuffles": 1, "seed": 3}
    flags = [f"--{name}={value}" for name, value in options.items()]
    report = archive.with_name("report.html")
    done = cli("evaluate", image_model, archive, *flags, "--json", "--report", report)
    result = acclimate.evaluate(image_model, archive, **options)
    assert json.loads(done.stdout) == result.to_dict()
    assert report.read_text(encoding="utf-8") == result.to_html()


def test_the_report_never_replaces_the_data(cli, image_model, archive):
    before = archive.read_bytes()
    done = cli("evaluate", image_model, archive, "--report", archive)
    assert (done.returncode, archive.read_bytes()) == (2, before)
    assert ".html" in done.stderr


def test_recorded_is_what_predicting_gives(table_model, table):
    model = acclimate.load(table_model)
    streams, right = acclimate.Streams(model), {}
    for row in table.to_dict("records"):
        stream, label = str(row[model.schema.stream]), str(row[model.schema.label])
        right.setdefault(stream, []).append(streams.predict(stream, row).prediction == label)
    per_stream = (
        acclimate.evaluate(model, table, scenarios="recorded").scenarios["recorded"].per_stream
    )
    assert per_stream == pytest.approx({name: 100 * np.mean(hits) for name, hits in right.items()})


def test_it_warns_of_surprises_once_and_names_its_report(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO", "acclimate")
    vector_toy().save("model")
    np.savez("a.npz", x=vectors(12) - [0, 0, 500, 0], stream=[1, 2] * 6, label=LABELS * 4)
    line = "evaluate model a.npz --against model --scenarios recorded --report r.html"
    CliRunner().invoke(app, line, catch_exceptions=False)
    assert caplog.text.count("feature 2 is far out of range") == 1
    assert "Wrote r.html" in caplog.text
