"""The part of the fast networks that depends on the kind of input."""

from acclimate.nn.encoders.base import AdaptableEncoder, Encoder
from acclimate.nn.encoders.custom import CustomEncoder
from acclimate.nn.encoders.image import ImageEncoder
from acclimate.nn.encoders.vector import VectorEncoder
from acclimate.nn.encoders.window import WindowEncoder

__all__ = [
    "AdaptableEncoder",
    "CustomEncoder",
    "Encoder",
    "ImageEncoder",
    "VectorEncoder",
    "WindowEncoder",
]
