"""The part of the fast networks that depends on the kind of input."""

from acclimate.nn.bodies.base import Body, SteeredBody
from acclimate.nn.bodies.image import ImageBody
from acclimate.nn.bodies.own import OwnBody
from acclimate.nn.bodies.vector import VectorBody
from acclimate.nn.bodies.window import WindowBody

__all__ = ["Body", "ImageBody", "OwnBody", "SteeredBody", "VectorBody", "WindowBody"]
