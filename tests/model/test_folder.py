import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import acclimate
from acclimate.model.model import WEIGHTS
from tests.runtime.toys import vector_toy


@pytest.fixture
def folder(image_model, tmp_path):
    return shutil.copytree(image_model, tmp_path / "model")


def test_a_saved_model_opens_whole(table, tmp_path):
    model = acclimate.fit(table, method="uncertainty", steps=5)
    model.save(tmp_path / "a" / "b")
    opened = acclimate.load(tmp_path / "a" / "b")
    assert (opened.id, opened.manifest, opened.parts) == (model.id, model.manifest, model.parts)
    assert {file.suffix for file in (tmp_path / "a" / "b").iterdir()} == {
        ".json",
        ".onnx",
        ".safetensors",
    }


def test_beta_and_the_initial_context_are_learned_and_saved(image_model):
    weights = safetensors.numpy.load(acclimate.load(image_model).parts[WEIGHTS])
    learned = [w for name, w in weights.items() if name.endswith(("log_beta", "initial_context"))]
    assert len(learned) == 3
    assert all(np.any(each != 0) for each in learned)


@pytest.mark.parametrize("pattern", ["*.onnx", "*.safetensors", "*.json"])
def test_a_truncated_file_is_named(folder, pattern):
    (file,) = folder.glob(pattern)
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(acclimate.ModelError, match=f"{file.name} is .*damaged"):
        acclimate.load(folder)


def test_a_missing_part_and_a_wrong_folder_are_named(folder):
    next(folder.glob("*.onnx")).unlink()
    with pytest.raises(acclimate.ModelError, match=r"\.onnx is missing"):
        acclimate.load(folder)
    with pytest.raises(acclimate.ModelError, match="is not a model"):
        acclimate.load(folder.parent)


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder / "manifest.json").write_text(json.dumps({"acclimate_format": 99, "all": "new"}))
    with pytest.raises(acclimate.ModelError, match=r"format 99.*upgrade"):
        acclimate.load(folder)


@pytest.mark.parametrize("renames", range(6))
def test_an_interrupted_save_leaves_the_earlier_model(folder, table_model, monkeypatch, renames):
    earlier, replace, done = acclimate.load(folder), Path.replace, []

    def interrupted(self, target):
        if len(done) == renames:
            raise KeyboardInterrupt
        done.append(replace(self, target))

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        acclimate.load(table_model).save(folder)
    assert acclimate.load(folder).id == earlier.id


def test_saving_over_a_model_keeps_it_and_the_users_files(tmp_path):
    first, second, third = (vector_toy(seed=seed) for seed in range(3))
    (tmp_path / "previous").mkdir()
    for folder in tmp_path, tmp_path / "previous":
        (folder / "notes.txt").write_text("mine")

    def saved(model):
        model.save(tmp_path)
        return acclimate.load(tmp_path).id, acclimate.load(tmp_path / "previous").id

    first.save(tmp_path)
    assert saved(second) == saved(second) == (second.id, first.id)
    assert saved(acclimate.load(tmp_path / "previous")) == (first.id, second.id)
    assert saved(third) == (third.id, first.id)
    for folder in tmp_path, tmp_path / "previous":
        assert sorted(file.suffix for file in folder.glob("*.*")) == [".json", ".onnx", ".txt"]


def test_a_damaged_model_does_not_displace_a_sound_one(tmp_path):
    for seed in 0, 1:
        vector_toy(seed=seed).save(tmp_path)
    next(tmp_path.glob("*.onnx")).write_bytes(b"")
    vector_toy(seed=2).save(tmp_path)
    assert acclimate.load(tmp_path / "previous").id == vector_toy(seed=0).id


def test_a_format_1_model_is_kept_as_its_release_wrote_it(tmp_path):
    released = Path(__file__).parents[1] / "released/format-1/model"
    folder = shutil.copytree(released, tmp_path / "model")
    (folder / "manifest.json").chmod(0o600)
    vector_toy().save(folder)
    assert json.loads((folder / "manifest.json").read_text())["acclimate_format"] == 2
    for file in released.iterdir():
        assert (folder / "previous" / file.name).read_bytes() == file.read_bytes()
    assert {file.stat().st_mode & 0o777 for file in folder.rglob("*.*")} == {0o600}


def test_another_programs_manifest_is_not_overwritten(image_model, tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my app"}')
    with pytest.raises(acclimate.ModelError, match="will not save over"):
        acclimate.load(image_model).save(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ['{"name": "my app"}']
