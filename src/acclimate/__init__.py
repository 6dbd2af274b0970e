"""Classifiers that adapt to each user, device or site from unlabelled samples as they arrive."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from acclimate.errors import (
    AcclimateError,
    DataError,
    ModelError,
    SampleError,
    SettingError,
    StoreError,
)

if TYPE_CHECKING:
    from acclimate.data import Dataset, read
    from acclimate.estimator import AdaptiveClassifier
    from acclimate.evaluation import Evaluation, evaluate
    from acclimate.model import Model, load
    from acclimate.runtime import Prediction, Predictions, Streams
    from acclimate.training.assess import assess
    from acclimate.training.assessment import Assessment
    from acclimate.training.fit import fit

__all__ = [
    "AcclimateError",
    "AdaptiveClassifier",
    "Assessment",
    "DataError",
    "Dataset",
    "Evaluation",
    "Model",
    "ModelError",
    "Prediction",
    "Predictions",
    "SampleError",
    "SettingError",
    "StoreError",
    "Streams",
    "assess",
    "evaluate",
    "fit",
    "load",
    "read",
]

# Imported on first use, so that predicting never loads PyTorch and `--help` loads nothing.
_HOMES = {
    "Dataset": "data",
    "read": "data",
    "AdaptiveClassifier": "estimator",
    "Evaluation": "evaluation",
    "evaluate": "evaluation",
    "Assessment": "training.assessment",
    "assess": "training.assess",
    "fit": "training.fit",
    "Model": "model",
    "load": "model",
    "Prediction": "runtime",
    "Predictions": "runtime",
    "Streams": "runtime",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("acclimate")
    if name not in _HOMES:
        raise AttributeError(f"module 'acclimate' has no attribute {name!r}")
    return getattr(import_module(f"acclimate.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
