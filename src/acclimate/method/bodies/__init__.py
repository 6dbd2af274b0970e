"""The part of the fast networks that depends on the kind of input."""

from acclimate.method.bodies.base import Body, SteeredBody
from acclimate.method.bodies.image import ImageBody
from acclimate.method.bodies.own import OwnBody
from acclimate.method.bodies.vector import VectorBody
from acclimate.method.bodies.window import WindowBody

__all__ = ["Body", "ImageBody", "OwnBody", "SteeredBody", "VectorBody", "WindowBody"]
