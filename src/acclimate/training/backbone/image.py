"""An image encoder, with its way of resizing, cropping, normalising and pooling."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from acclimate.data import Dataset
from acclimate.modalities import ImagePreprocessor
from acclimate.training.backbone.weights import load_network
from acclimate.training.export import to_onnx

Pooling = Callable[[Any], Tensor]

TOLERANCE = 1.0  # the mean difference from transformers' own pixels, in levels of 255


class _Backbone(nn.Module):
    def __init__(self, normalise: nn.Module, network: nn.Module, pool: Pooling) -> None:
        super().__init__()
        self.normalise, self.network, self.pool = normalise, network, pool

    def forward(self, x: Tensor) -> Tensor:
        features = self.pool(self.network(pixel_values=self.normalise(x.float())))
        return functional.layer_norm(features, [int(features.shape[1])])


def load(name: str, data: Dataset) -> tuple[ImagePreprocessor, bytes]:
    from transformers import AutoImageProcessor

    network, untrained = load_network(name, "vision_model")
    processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    normalise = _normalisation(processor)
    preprocessor = _preprocessor(processor, normalise)
    random = torch.Generator().manual_seed(0)
    x = torch.randint(256, (3, *preprocessor.shape), dtype=torch.uint8, generator=random)
    pool = _pooling(network, network(pixel_values=normalise(x[:1].float())), untrained)
    graph = to_onnx(_Backbone(normalise, network, pool).eval(), {"x": x}, ["features"])
    return preprocessor.fit_decoding(data), graph


def _pooling(network: nn.Module, example: Any, untrained_pooler: bool) -> Pooling:
    """The model's own pooler or, where it has none, what its classifier reads."""
    hidden, pooled = example.last_hidden_state, example.get("pooler_output")
    pooled = None if untrained_pooler else pooled
    class_token = any("cls_token" in name for name, _ in network.named_parameters())
    # The mean comes first, since some poolers take it with a kernel that ONNX has no equal of.
    if hidden.ndim == 4 and not class_token:
        mean = hidden.mean((2, 3))
        if pooled is None or (
            pooled.numel() == mean.numel() and pooled.flatten(1).allclose(mean, 1e-4, 1e-6)
        ):
            return lambda output: output.last_hidden_state.mean((2, 3))
    if pooled is not None:
        return lambda output: output.pooler_output.flatten(1)
    if hidden.ndim == 3 and class_token:
        return lambda output: output.last_hidden_state[:, 0]
    if hidden.ndim == 3:
        return lambda output: output.last_hidden_state.mean(1)
    raise ValueError("it has no pooled output, and how it pools its features is not known")


def _processed(processor: Any, image: Image.Image) -> Tensor:
    values = processor(images=image, return_tensors="pt")["pixel_values"]
    if values.shape[:-2] != (1, 3):
        raise ValueError("its image processor does not give one colour image")
    return values[0].float()


def _normalisation(processor: Any) -> nn.Conv2d:
    """What the processor does to a colour, measured: its scale, mean and order of channels."""
    plain = (Image.new("RGB", (64, 64), colour) for colour in ("#000", "#f00", "#0f0", "#00f"))
    black, *primaries = (_processed(processor, image).mean((1, 2)) for image in plain)
    layer = nn.Conv2d(3, 3, 1)
    layer.weight.copy_((torch.stack(primaries) - black).T[..., None, None] / 255)
    layer.bias = nn.Parameter(black)
    return layer


def _preprocessor(processor: Any, normalise: nn.Conv2d) -> ImagePreprocessor:
    """The way of resizing and cropping that gives the processor's pixels on test images."""
    _, height, width = _processed(processor, Image.new("RGB", (64, 64))).shape
    random = np.random.default_rng(0)
    # Wide and tall, and finely patterned, so that any other crop or filter shows.
    shapes = (height * 3 // 2, width * 2 + 1, 3), (height + 7, width * 3 // 4, 3)
    images = [Image.fromarray(random.integers(256, size=shape, dtype=np.uint8)) for shape in shapes]
    expected = [_processed(processor, image) for image in images]
    level = normalise.weight.abs().sum(1)

    def matches(ours: ImagePreprocessor, image: Image.Image, theirs: Tensor) -> bool:
        values = normalise(torch.tensor(ours.sample(image)).float())
        alike = values.shape == theirs.shape
        return alike and bool(((values - theirs).abs() / level).mean() < TOLERANCE)

    for resizing in _resizings(processor.to_dict(), height, width):
        candidate = ImagePreprocessor(
            3, height, width, resample=int(processor.resample), **resizing
        )
        if all(matches(candidate, *pair) for pair in zip(images, expected, strict=True)):
            return candidate
    raise ValueError(
        f"its {type(processor).__name__} does more than resize an image, keep its centre and "
        "normalise it, which is all that a saved model can do"
    )


def _resizings(settings: dict[str, Any], height: int, width: int) -> Iterator[dict[str, Any]]:
    """Each that the settings may stand for, since every processor reads them in its own way."""
    yield {}
    size = dict(settings["size"])
    for share in 1, settings.get("crop_pct") or 224 / 256:
        side, rows, columns = (
            int((size.get(key) or 0) / share) for key in ("shortest_edge", "height", "width")
        )
        if side >= max(height, width):
            yield {"shortest_side": side}
        if rows >= height and columns >= width:
            yield {"stretched": (rows, columns)}
