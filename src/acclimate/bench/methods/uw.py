"""Upweighting: ERM on batches in which every stream is as likely as any other."""

from acclimate.bench.methods.base import BALANCED
from acclimate.bench.methods.erm import Erm


class Uw(Erm):
    batches = BALANCED
