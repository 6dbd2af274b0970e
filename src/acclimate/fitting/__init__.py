"""Fitting a model, and finding out whether adapting helps."""

from acclimate.fitting.assessment import Assessment
from acclimate.fitting.jobs import assess, fit

__all__ = ["Assessment", "assess", "fit"]
