"""Running a saved model on live streams. Nothing here imports PyTorch."""

from acclimate.runtime.prediction import Prediction, Predictions
from acclimate.runtime.streams import Streams

__all__ = ["Prediction", "Predictions", "Streams"]
