"""Frozen pretrained encoders from Hugging Face, as ONNX graphs: one module for each kind."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from acclimate.data import Dataset
from acclimate.errors import AcclimateError, SettingError
from acclimate.messages import option
from acclimate.modalities import MODALITIES, AnyPreprocessor
from acclimate.training.backbone import image, sound, text
from acclimate.training.backbone.weights import locate
from acclimate.training.distributed import is_main

log = logging.getLogger(__name__)

NONE = "none"
LOADERS: dict[str, Callable[[str, Dataset], tuple[AnyPreprocessor, bytes]]] = {
    "image": image.load,
    "sound": sound.load,
    "text": text.load,
}
WITHOUT = {"image": "the small network", "sound": "log-mel features"}


def choose_backbone(data: Dataset, asked: str | None, own_encoder: bool = False) -> str | None:
    """The one that was `asked` for, or else the default for this data, if it needs one."""
    kind = _kind(data)
    if asked == NONE and kind == "text":
        raise SettingError(f"text needs a backbone, so {option('backbone')} cannot be {NONE!r}")
    if asked or (own_encoder and kind != "text"):
        return None if asked == NONE else asked
    name = MODALITIES[kind].default_backbone(data)
    if kind in LOADERS:
        log.info("The encoder is %s; --backbone changes it.", name or WITHOUT[kind])
    return name


def load_backbone(name: str, data: Dataset) -> tuple[AnyPreprocessor, bytes]:
    """How samples like those of `data` are prepared for it, and its graph from them to features."""
    if (kind := _kind(data)) not in LOADERS:
        raise SettingError(f"a backbone is for images, sounds or text, and {data.source} has none")
    otherwise = f"; or use {WITHOUT[kind]}, with --backbone {NONE}" if kind in WITHOUT else ""
    try:
        import transformers
    except ImportError:
        raise SettingError(
            f"the backbone {name!r} needs acclimate's extra `backbones`: "
            f"run `pip install transformers`{otherwise}"
        ) from None
    try:
        with _quiet(transformers.logging), torch.no_grad():
            return LOADERS[kind](locate(name), data)
    except OSError as error:
        raise SettingError(
            f"cannot load the backbone {name!r}: {str(error).strip()}\nTo fetch a model, run "
            f"`hf download {name} --local-dir FOLDER` on a machine that reaches Hugging Face, and "
            f"give --backbone FOLDER{otherwise}"
        ) from error
    except AcclimateError:
        raise
    except Exception as error:  # each architecture fails in its own way on what it is not for
        raise SettingError(f"cannot load the backbone {name!r}: {str(error).strip()}") from error


def _kind(data: Dataset) -> str:
    return "text" if data.schema.text else data.schema.kind


@contextmanager
def _quiet(messages: Any) -> Iterator[None]:
    """The load report lists every weight of a classifier that is left out, like an error."""
    verbosity = messages.get_verbosity()
    messages.set_verbosity_error()
    if not is_main():
        messages.disable_progress_bar()
    try:
        yield
    finally:
        messages.set_verbosity(verbosity)
