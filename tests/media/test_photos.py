import logging
import sys
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_images

import acclimate
from acclimate.modalities import image as images
from acclimate.modalities.summary import summary
from acclimate.training.backbone import choose_backbone
from tests.fitting.test_backbone import save

PHOTOS = [Image.fromarray(each) for each in load_sample_images().images]


def drawing():
    paper = np.random.default_rng(0).integers(235, 256, (300, 400), np.uint8)
    ImageDraw.Draw(image := Image.fromarray(paper)).ellipse((50, 50, 350, 250), None, 0, 14)
    return image


def read(samples):
    roles = {"stream": np.arange(len(samples)) // 2 % 3, "label": np.arange(len(samples)) % 2}
    return acclimate.read({"image": samples, **roles})


def jpeg(image):
    image.save(file := BytesIO(), "JPEG")
    return file.getvalue()


@pytest.mark.parametrize(
    ("change", "is_photo"),
    [
        (jpeg, True),
        (lambda photo: photo.convert("L").point(lambda level: level // 8), True),
        (lambda photo: Image.fromarray(np.asarray(photo.convert("L"), np.uint16) * 4), True),
        (lambda photo: photo.resize((64, 48)), False),
        (lambda _: jpeg(drawing()), False),
    ],
    ids=["photo", "dark", "deep", "small", "drawing"],
)
def test_only_photos_get_a_backbone(change, is_photo):
    data = read(list(map(change, PHOTOS)))
    expected = images.PHOTO_BACKBONE if is_photo else None
    assert choose_backbone(data, None) == expected
    assert f"encoder  {expected or 'the small network'}" in summary(data)
    assert choose_backbone(data, "none") is choose_backbone(data, None, own_encoder=True) is None


def test_fit_says_which_encoder_it_chose(tmp_path, monkeypatch, caplog):
    save("vit", tmp_path)
    monkeypatch.setattr(images, "PHOTO_BACKBONE", str(tmp_path))
    crops = [photo.crop((k, k, k + 400, k + 300)) for k in range(0, 90, 5) for photo in PHOTOS]
    with caplog.at_level(logging.INFO, "acclimate"):
        model = acclimate.fit(read(crops))
    assert f"The encoder is {tmp_path}" in caplog.text
    assert model.manifest.backbone == str(tmp_path)
    assert [acclimate.Streams(model).predict("a", each).prediction for each in PHOTOS] == ["0", "1"]


def test_a_backbone_that_is_out_of_reach_stops_with_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "PHOTO_BACKBONE", str(tmp_path / "absent"))
    with pytest.raises(acclimate.SettingError, match=r"hf download.*--backbone none"):
        acclimate.fit(read(PHOTOS))
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(acclimate.SettingError, match=r"pip install transformers.*--backbone none"):
        acclimate.assess(read(PHOTOS * 4).with_streams(np.arange(8) // 2))
