"""The method in PyTorch: one recurrence, and the networks that run under it."""

from acclimate.method.fast import FastNetworks
from acclimate.method.networks import Masks, Networks
from acclimate.method.paper import PaperNetworks
from acclimate.method.step import METHODS, Recurrence

__all__ = ["METHODS", "FastNetworks", "Masks", "Networks", "PaperNetworks", "Recurrence"]
