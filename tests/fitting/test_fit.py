import numpy as np
import pytest
import torch
from torch import nn
from typer.testing import CliRunner

import acclimate
from acclimate.cli import app
from acclimate.training.prepared import PreparedData
from tests.runtime.toys import vector_toy


def test_adapting_beats_the_static_twin_on_new_streams(make_table):
    training, new = make_table(streams=24), make_table(streams=16, seed=1)
    ours, static = (acclimate.fit(training, method=m, steps=50) for m in ("uncertainty", "static"))
    result = acclimate.evaluate(ours, new, against=static, scenarios="clean")
    assert result.scenarios["clean"].gain.interval[0] > 5


def test_validation_samples_come_from_every_stream_but_no_rare_class(make_table):
    data = make_table(streams=20, samples=100)
    data.loc[:2, "label"] = "rare"
    model = acclimate.fit(data, method="static", steps=4)
    record = model.manifest.training
    assert "rare" in model.labels
    assert record["streams"] == 20
    assert 1900 < record["samples"] < 1980
    assert [each["step"] for each in record["validation"]] == [1, 2, 3, 4]
    assert [each["step"] for each in record["validation"] if each["kept"]] == [4]


def test_a_folds_scaler_sees_only_its_training_streams(make_table):
    data = make_table()
    moved = data.assign(a=data.a + 1000 * (data.stream == "s0"))
    one, other = (PreparedData(acclimate.read(each)) for each in (data, moved))
    rest = [name for name in one.streams if name != "s0"]
    assert (
        one.refitted(rest).preprocessor == other.refitted(rest).preprocessor != other.preprocessor
    )


def test_the_hold_out_does_not_follow_labels_drawn_from_the_same_seed(make_table):
    data = make_table(streams=20, samples=100)
    data["label"] = np.where(np.random.default_rng(0).random(len(data)) < 0.03, "rare", "usual")
    record = acclimate.fit(data, method="static", steps=10).manifest.training
    assert record["validation"][-1]["average"] > 80


def test_the_command_deletes_only_its_own_checkpoints(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table.to_csv("a.csv", index=False)
    (folder := tmp_path / "model" / "checkpoints").mkdir(parents=True)
    (folder / "x.checkpoint").write_text("mine")
    CliRunner().invoke(app, "fit a.csv --out model --method static --steps 1")
    assert acclimate.load("model").labels == ("no", "yes")
    assert [file.name for file in folder.iterdir()] == ["x.checkpoint"]


def test_samples_without_a_label_are_left_out(table):
    data = table.assign(label=table.label.where(table.index % 2 == 0))
    model = acclimate.fit(data, method="static", validation=data, steps=1)
    assert (model.labels, model.manifest.training["samples"]) == (("no", "yes"), len(table) / 2)


def test_a_table_of_categories_alone(table):
    data = table[["stream", "colour"]].assign(label=table.colour == "red")
    model = acclimate.fit(data, method="uncertainty", steps=20)
    assert acclimate.evaluate(model, data, scenarios="clean").average == 100


def test_the_paper_preset(images):
    model = acclimate.fit(
        images, method="uncertainty", preset="paper", includes_current=True, steps=1
    )
    assert model.state_size == 12 * 16 * 16
    streams = acclimate.Streams(model)
    first = streams.predict("a", images["x"][0]).confidence
    streams.predict("b", 255 - images["x"][0])
    assert streams.predict("b", images["x"][0]).confidence != first


def test_an_own_encoder_learns_without_being_changed(images):
    encoder = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(4 * 14 * 14, 16))
    before = encoder[0].weight.clone()
    model = acclimate.fit(images, method="uncertainty", encoder=encoder, steps=20)
    assert acclimate.evaluate(model, images, scenarios="clean").average > 90
    assert torch.equal(before, encoder[0].weight)


class Unexportable(nn.Module):
    def forward(self, x):
        assert not self.training, "training began"
        return torch.linalg.qr(x.flatten(2)).R.flatten(1)


class FixedBatch(nn.Module):
    def forward(self, x):
        assert not self.training, "training began"
        return torch.tensor(x.flatten(1).numpy())


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (Unexportable(), "cannot be exported"),
        (FixedBatch(), "export"),
        (nn.Identity(), "flatten or pool"),
        (nn.Linear(3, 3), r"shape \(2, 1, 16, 16\).*failed"),
        (len, "torch.nn.Module"),
    ],
)
def test_a_bad_encoder_fails_before_training(images, encoder, message):
    with pytest.raises(acclimate.AcclimateError, match=message):
        acclimate.fit(images, method="uncertainty", encoder=encoder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "auto, uncertainty, cumsum, static"),
        ({"preset": "slow"}, "fast, paper"),
        ({"preset": "paper"}, "is for images"),
        ({"backbone": "facebook/dinov2-small"}, "is for images"),
        ({"steps": 0}, "at least 1"),
        ({"seed": -1}, "seed"),
        ({"device": "abacus"}, "abacus"),
        ({"includes_current": True}, "paper preset"),
    ],
)
def test_bad_settings_are_named(table, options, message):
    with pytest.raises(acclimate.SettingError, match=message):
        acclimate.fit(table, **options)


def test_one_class_is_refused(images):
    with pytest.raises(acclimate.DataError, match="'label' has 1"):
        acclimate.fit({**images, "label": np.zeros(len(images["x"]), int)})


@pytest.mark.parametrize(
    ("shape", "dtype"), [((2, 2), np.uint8), ((48, 9), np.uint8), ((40, 1), np.float32)]
)
def test_very_short_windows_and_very_thin_images_train(shape, dtype):
    x = np.random.default_rng(0).integers(256, size=(40, *shape)).astype(dtype)
    data = {"x": x, "label": np.arange(40) % 2, "stream": np.arange(40) // 10}
    model = acclimate.fit(data, method="uncertainty", steps=2)
    answers = acclimate.Streams(model).predict_many("ana", x)
    np.testing.assert_allclose(answers.probabilities.sum(axis=1), 1, atol=1e-5)


def test_the_command_tells_of_a_replaced_model_and_shared_streams(
    table, tmp_path, monkeypatch, caplog
):
    monkeypatch.chdir(tmp_path)
    table.replace("red", "rosé").to_csv("a.csv", index=False, encoding="cp1252")
    (earlier := vector_toy()).save("model")
    line = "fit a.csv --out model --method static --steps 1 --validation a.csv --ignore b"
    result = CliRunner().invoke(app, f"{line} --encoding cp1252", catch_exceptions=False)
    assert f"It replaces model {earlier.id}, which is kept" in result.stdout
    assert "also has 8 of the 8 validation streams" in caplog.text
    assert [column.name for column in acclimate.load("model").schema.columns] == ["a", "colour"]
