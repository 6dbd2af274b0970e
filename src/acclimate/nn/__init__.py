"""The method in PyTorch: one recurrence, and the networks that run under it."""

from acclimate.nn.fast import FastNetworks
from acclimate.nn.networks import Masks, Networks
from acclimate.nn.paper import PaperNetworks
from acclimate.nn.step import Recurrence, Step

__all__ = ["FastNetworks", "Masks", "Networks", "PaperNetworks", "Recurrence", "Step"]
