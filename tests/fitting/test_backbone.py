import json
import logging

import numpy as np
import pytest
import torch
import transformers

import acclimate
from acclimate.training.backbone import load_backbone

BACKBONES = {
    "convolutional": (
        lambda: transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 24], depths=[1, 1]),
        {"size": 32, "crop_pct": 0.875},
    ),
    "transformer": (
        lambda: transformers.Dinov2Config(
            hidden_size=24, num_hidden_layers=1, num_attention_heads=2, image_size=64, patch_size=8
        ),
        {
            "size": {"shortest_edge": 36},
            "do_center_crop": True,
            "crop_size": {"height": 32, "width": 32},
        },
    ),
}


@pytest.mark.parametrize("name", BACKBONES)
def test_a_saved_model_carries_its_backbone(name, images, tmp_path):
    config, processor = BACKBONES[name]
    torch.manual_seed(0)
    network = transformers.AutoModel.from_config(config()).eval()
    network.save_pretrained(tmp_path / "backbone")
    processor = {**processor, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (tmp_path / "backbone" / "preprocessor_config.json").write_text(json.dumps(processor))

    backbone = str(tmp_path / "backbone")
    acclimate.fit(images, method="uncertainty", backbone=backbone, steps=5).save(tmp_path / "model")
    model = acclimate.load(tmp_path / "model")
    x = model.prepare(images["x"][0])[None]
    assert x.shape == (1, 3, 32, 32)
    with torch.no_grad():
        pooled = network(torch.tensor(x / 255 - 0.5).float() / 0.25).pooler_output.flatten(1)
    expected = torch.nn.functional.layer_norm(pooled, (24,))
    np.testing.assert_allclose(model.embed(x), expected, atol=1e-4)
    assert acclimate.Streams(model).predict("ana", images["x"][0]).prediction in model.labels


@pytest.fixture
def classifier(tmp_path, caplog, monkeypatch):
    """A checkpoint with a classifier's weights, which a backbone has no use for."""
    config, processor = BACKBONES["convolutional"]
    transformers.AutoModelForImageClassification.from_config(config()).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    monkeypatch.setattr(logging.getLogger("transformers"), "handlers", [caplog.handler])

    def load(**changes):
        file = tmp_path / "config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))
        return load_backbone(str(tmp_path))

    return load


def test_weights_that_are_left_out_are_not_reported(classifier, caplog):
    verbosity = transformers.logging.get_verbosity()
    classifier()
    assert not caplog.text
    assert transformers.logging.get_verbosity() == verbosity


def test_missing_and_misshapen_weights_are_reported(classifier, caplog):
    classifier(depths=[1, 2])
    assert "are untrained" in caplog.text
    with pytest.raises(acclimate.SettingError, match="another shape"):
        classifier(embedding_size=4)


def test_a_folder_that_is_no_backbone_is_named(images, tmp_path):
    with pytest.raises(acclimate.SettingError, match="cannot load the backbone"):
        acclimate.fit(images, backbone=str(tmp_path))
