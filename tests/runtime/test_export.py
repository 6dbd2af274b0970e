import json
from hashlib import sha256
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from acclimate import ModelError, SettingError
from acclimate.model.model import STEP
from acclimate.runtime.export import check, export
from tests.runtime.toys import image_toy, pictures, reference


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"backbone": True},
        {"state_size": 0},
        {"learns": True},
        {"learns": True, "backbone": True},
    ],
)
def test_the_file_alone_gives_the_models_answers(tmp_path, options):
    model, images = image_toy(**options), pictures(20)
    export(model, tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert (about["model"], about["labels"]) == (model.id, list(model.labels))
    assert (about["preprocessor"]["kind"], about["preprocessor"]["height"]) == ("image", 8)
    checksum = sha256((tmp_path / "m.onnx").read_bytes()).hexdigest()
    assert json.loads((tmp_path / "m.onnx.json").read_bytes()) == about | {"sha256": checksum}

    required = [port.name for port in session.get_inputs() if "optional" not in port.type]
    assert required == ["state", "x"]
    state = np.zeros((1, about["state_size"]), np.float32)
    for image, expected in zip(images, reference(model, "a" * 20, images)[0], strict=True):
        probabilities, _, state = session.run(None, {"state": state, "x": image[None, None]})
        np.testing.assert_allclose(probabilities[0], expected, atol=1e-5)


@pytest.mark.parametrize("backbone", [False, True])
def test_the_file_learns_labels(tmp_path, backbone):
    model, images = image_toy(learns=True, backbone=backbone), pictures(3)
    export(model, tmp_path / "m.onnx")
    session, state = onnxruntime.InferenceSession(tmp_path / "m.onnx"), np.zeros((1, 6), np.float32)
    optional = [{"label": np.int64([2])}, {"label": np.int64([0]), "adapt": np.float32([0])}, {}]
    expected, _ = reference(model, "aaa", images, ["no", "-1", None], [1, 0, 1])
    for image, more, chances in zip(images, optional, expected, strict=True):
        probabilities, _, state = session.run(None, {"state": state, "x": image[None, None]} | more)
        np.testing.assert_allclose(probabilities[0], chances, atol=1e-5)


def test_a_graph_with_other_answers_fails_the_check():
    with pytest.raises(ModelError, match="differ"):
        check(image_toy(), image_toy(seed=1).parts[STEP])
    with pytest.raises(ModelError, match="optional inputs"):
        check(image_toy(learns=True), image_toy().parts[STEP])


def test_the_models_own_graph_is_not_overwritten(tmp_path):
    image_toy().save(tmp_path)
    with pytest.raises(SettingError, match="part of the model"):
        export(image_toy(), next(tmp_path.glob("*.onnx")))


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_exporting_again_replaces_both_files_and_keeps_them_private(tmp_path):
    export(image_toy(), tmp_path / "m.onnx")
    (tmp_path / "m.onnx").chmod(0o600)
    export(later := image_toy(seed=1), tmp_path / "m.onnx")
    export(later, tmp_path / "fresh" / "m.onnx")
    for name, content in contents(tmp_path / "fresh").items():
        assert (tmp_path / name).read_bytes() == content
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("content", [b"", b"\xff notes", b"[]", b'{"sha256": "0", "labels": []}'])
def test_someone_elses_json_is_not_overwritten(tmp_path, content):
    export(image_toy(), tmp_path / "m.onnx")
    (tmp_path / "m.onnx.json").write_bytes(content)
    before = contents(tmp_path)
    with pytest.raises(SettingError, match=r"m\.onnx\.json, which is not an export's"):
        export(image_toy(seed=1), tmp_path / "m.onnx")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("failing", ["m.onnx", "m.onnx.json"])
def test_a_failed_export_leaves_no_json_of_another_model(tmp_path, monkeypatch, failing):
    export(image_toy(), tmp_path / "m.onnx")
    rename = Path.replace

    def replace(draft, target):
        if target.name == failing:
            raise OSError("no space left")
        return rename(draft, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(OSError, match="no space"):
        export(image_toy(seed=1), tmp_path / "m.onnx")
    assert list(contents(tmp_path)) == ["m.onnx"]
