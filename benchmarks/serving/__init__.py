"""Benchmarks of `acclimate serve`."""

from .clients import CONNECTIONS, load
from .process import started

__all__ = ["CONNECTIONS", "load", "started"]
