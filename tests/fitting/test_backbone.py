import json
import logging

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image

import acclimate
from acclimate.model.model import open_graph
from acclimate.training.backbone import load_backbone

TINY = {
    "hidden_size": 24,
    "intermediate_size": 24,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
PATCHES = TINY | {"image_size": 32, "patch_size": 8, "initializer_range": 0.2}
TOWERS = {"vision_config": PATCHES, "text_config": TINY}
SQUARE, CROP = {"height": 32, "width": 32}, {"do_center_crop": True, "crop_size": 32}
RESNET = {"embedding_size": 8, "hidden_sizes": [8, 24], "depths": [1, 1]}
CONVNEXT = {"num_stages": 2, "hidden_sizes": [8, 24], "depths": [1, 1], "initializer_range": 0.2}
MOBILEVIT = {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 6 + [24], "image_size": 64}
EFFICIENTNET = {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128}

# The model's class and config, and its image processor's class and settings.
BACKBONES = {
    "resnet": ("ResNetForImageClassification", RESNET, "ConvNext", {"size": 32, "crop_pct": 0.875}),
    "convnext-384": ("ConvNextForImageClassification", CONVNEXT, "ConvNext", {"size": 384}),
    "vit": ("ViTForImageClassification", PATCHES, "ViT", {"size": 32}),
    "deit": ("DeiTForImageClassification", PATCHES, "DeiT", {"size": 37, **CROP}),
    "dinov2": ("Dinov2Model", PATCHES, "Bit", {"size": {"shortest_edge": 36}, **CROP}),
    "clip": ("CLIPModel", TOWERS, "CLIP", {"size": 32, **CROP}),
    "siglip": ("SiglipModel", TOWERS, "Siglip", {"size": SQUARE}),
    "mobilevit": (
        "MobileViTForImageClassification",
        MOBILEVIT | {"initializer_range": 0.3},
        "MobileViT",
        {"size": 72, "crop_size": 64, "resample": 2},
    ),
    "efficientnet": (
        "EfficientNetForImageClassification",
        EFFICIENTNET | {"initializer_range": 0.3},
        "EfficientNet",
        {"size": {"height": 64, "width": 64}, "resample": 0, "include_top": True},
    ),
}
PHOTOS = acclimate.read({"x": np.zeros((1, 8, 8), np.uint8), "stream": ["a"], "label": ["b"]})


def save(name, folder, **changes):
    model, config, processor, settings = BACKBONES[name]
    model = getattr(hf, model)
    torch.manual_seed(0)
    network = model(model.config_class(**config))
    if norms := [each for each in network.modules() if isinstance(each, torch.nn.BatchNorm2d)]:
        for norm in norms:  # or random weights would give every image the same features
            norm.reset_parameters()
            norm.momentum = None
        with torch.no_grad():
            network(torch.nn.functional.interpolate(4 * torch.randn(16, 3, 3, 3), 64))
    network.eval().save_pretrained(folder)
    settings = settings | changes | {"image_processor_type": f"{processor}ImageProcessor"}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return network


@torch.no_grad()
def own_features(network, x):
    """What a classifier reads, or the pooled output of a model that has none."""
    if hasattr(network, "classifier"):
        network.classifier = torch.nn.Flatten()
        features = network(x).logits
    else:
        features = getattr(network, "vision_model", network)(x).pooler_output
    return torch.nn.functional.layer_norm(features, features.shape[1:])


@pytest.mark.parametrize("name", BACKBONES)
def test_features_are_the_models_own(name, tmp_path):
    network = save(name, tmp_path)
    preprocessor, graph = load_backbone(str(tmp_path), PHOTOS)
    processor = hf.AutoImageProcessor.from_pretrained(tmp_path)
    random = np.random.default_rng(1)
    photos = [
        Image.fromarray(random.integers(0, 256, (3, 3, 3), np.uint8)).resize(size)
        for size in [(131, 90), (50, 77)]
    ]
    expected = own_features(network, processor(photos, return_tensors="pt")["pixel_values"])
    assert (expected[0] - expected[1]).abs().max() > 0.05
    x = np.stack([preprocessor.sample(photo) for photo in photos])
    np.testing.assert_allclose(open_graph(graph, 1).run(None, {"x": x})[0], expected, atol=0.02)


def test_a_saved_model_carries_its_backbone(images, tmp_path):
    network = save("vit", tmp_path / "backbone")
    backbone = str(tmp_path / "backbone")
    acclimate.fit(images, method="uncertainty", backbone=backbone, steps=5).save(tmp_path / "model")
    model = acclimate.load(tmp_path / "model")
    x = model.prepare(images["x"][0])[None]
    expected = own_features(network, torch.tensor(x).float() / 127.5 - 1)
    np.testing.assert_allclose(model.embed(x), expected, atol=1e-4)


def test_a_backbone_sees_all_of_a_deep_images_range(tmp_path):
    save("vit", tmp_path)
    ramp = Image.fromarray(np.arange(1024, dtype=np.uint16).reshape(32, 32))
    data = acclimate.read({"x": [ramp], "stream": ["a"], "label": ["b"]})
    assert len(np.unique(load_backbone(str(tmp_path), data)[0].sample(ramp))) == 256


def test_preprocessing_that_cannot_be_followed_is_refused(tmp_path):
    save("clip", tmp_path, size=24)  # smaller than its crop, so that it pads
    with pytest.raises(acclimate.SettingError, match="does more than resize"):
        load_backbone(str(tmp_path), PHOTOS)


def test_weights_that_are_left_out_are_not_reported(tmp_path, caplog, monkeypatch):
    save("resnet", tmp_path)
    monkeypatch.setattr(logging.getLogger("transformers"), "handlers", [caplog.handler])
    verbosity = hf.logging.get_verbosity()
    load_backbone(str(tmp_path), PHOTOS)
    assert not caplog.text
    assert hf.logging.get_verbosity() == verbosity


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"depths": [1, 2]}, "lacks .* of its weights"), ({"embedding_size": 4}, "another shape")],
)
def test_missing_and_misshapen_weights_are_refused(tmp_path, changes, message):
    save("resnet", tmp_path)
    file = tmp_path / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))
    with pytest.raises(acclimate.SettingError, match=message):
        load_backbone(str(tmp_path), PHOTOS)


def test_a_folder_that_is_no_backbone_is_named(images, tmp_path):
    with pytest.raises(acclimate.SettingError, match="cannot load the backbone"):
        acclimate.fit(images, backbone=str(tmp_path))
