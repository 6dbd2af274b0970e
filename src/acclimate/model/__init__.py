"""The saved model: a manifest, weights and ONNX graphs. Nothing here imports PyTorch."""

from acclimate.model.folder import FORMAT
from acclimate.model.manifest import Manifest
from acclimate.model.model import Model, load

__all__ = ["FORMAT", "Manifest", "Model", "load"]
