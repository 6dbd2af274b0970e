"""A frozen pretrained image model from Hugging Face, as an ONNX graph."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.errors import SettingError
from acclimate.modalities import ImagePreprocessor
from acclimate.training.export import to_onnx
from acclimate.training.launch import speaks

log = logging.getLogger(__name__)

IMAGENET_MEAN, IMAGENET_SPREAD, USUAL_SIDE = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 224


class _Backbone(nn.Module):
    def __init__(self, network: nn.Module, settings: dict[str, Any]) -> None:
        super().__init__()
        self.network = network
        self.mean = 255 * torch.tensor(settings.get("image_mean", IMAGENET_MEAN)).view(3, 1, 1)
        self.spread = 255 * torch.tensor(settings.get("image_std", IMAGENET_SPREAD)).view(3, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.network(pixel_values=(x.float() - self.mean) / self.spread).last_hidden_state
        # A transformer's first token, or a convolutional network's mean. Some checkpoints come
        # without their pooling layer's weights, so that layer is not used.
        features = hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))
        return functional.layer_norm(features, [int(features.shape[1])])


def load_backbone(name: str) -> tuple[ImagePreprocessor, bytes]:
    """How its images are prepared, and its graph from prepared images to features."""
    try:
        import transformers
    except ImportError:
        raise SettingError(
            "a backbone needs the transformers package; install acclimate's extra `backbones`"
        ) from None
    try:
        with _hushed(transformers.logging):
            settings, _ = transformers.ImageProcessingMixin.get_image_processor_dict(name)
            network, report = transformers.AutoModel.from_pretrained(
                name,
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # its own error only points at the hidden report
            )
    except (OSError, ValueError) as error:
        raise SettingError(f"cannot load the backbone {name!r}: {error}") from None
    _check_weights(name, report)
    network = getattr(network, "vision_model", network)
    preprocessor = _preprocessor(settings)
    generator = torch.Generator().manual_seed(0)
    examples = torch.randint(256, (3, *preprocessor.shape), dtype=torch.uint8, generator=generator)
    return preprocessor, to_onnx(_Backbone(network, settings).eval(), {"x": examples}, ["features"])


@contextmanager
def _hushed(messages: Any) -> Iterator[None]:
    """The load report lists every weight of a classifier that is left out, like an error."""
    verbosity = messages.get_verbosity()
    messages.set_verbosity_error()
    if not speaks():
        messages.disable_progress_bar()
    try:
        yield
    finally:
        messages.set_verbosity(verbosity)


def _check_weights(name: str, report: dict[str, Any]) -> None:
    """The part of the load report that does matter."""
    if misshapen := sorted(key for key, *_ in report["mismatched_keys"]):
        raise SettingError(
            f"cannot load the backbone {name!r}: {misshapen[0]} has another shape than its "
            "config.json gives"
        )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        log.warning(
            "warning: the backbone %r lacks %d of its weights, such as %s, so they are untrained",
            *(name, len(missing), missing[0]),
        )


def _preprocessor(settings: dict[str, Any]) -> ImagePreprocessor:
    def side(size: Any) -> int:
        return int(size if isinstance(size, int) else min(filter(None, size.values())))

    resized = side(settings.get("size", USUAL_SIDE))
    if settings.get("do_center_crop") and settings.get("crop_size"):
        kept = side(settings["crop_size"])
        return ImagePreprocessor(3, kept, kept, shortest_side=max(resized, kept))
    if share := settings.get("crop_pct"):
        return ImagePreprocessor(3, resized, resized, shortest_side=int(resized / share))
    return ImagePreprocessor(3, resized, resized)
