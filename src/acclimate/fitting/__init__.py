"""Where the package's public names look for `fit` and `assess`."""

from acclimate.training.assessment import Assessment
from acclimate.training.fit import assess, fit

__all__ = ["Assessment", "assess", "fit"]
