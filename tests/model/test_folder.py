import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import acclimate
from acclimate.model.model import WEIGHTS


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


@pytest.mark.parametrize("renames", range(3))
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


def test_saving_again_replaces_the_model_and_nothing_else(folder, table_model):
    (folder / "notes.txt").write_text("mine")
    acclimate.load(table_model).save(folder)
    assert acclimate.load(folder).id == acclimate.load(table_model).id
    assert {f.name for f in folder.iterdir()} == {f.name for f in table_model.iterdir()} | {
        "notes.txt"
    }


def test_another_programs_manifest_is_not_overwritten(image_model, tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my app"}')
    with pytest.raises(acclimate.ModelError, match="will not save over"):
        acclimate.load(image_model).save(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ['{"name": "my app"}']
