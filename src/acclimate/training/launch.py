"""The name under which `backbone` imports `distributed.is_main`."""

from acclimate.training.distributed import is_main as speaks

__all__ = ["speaks"]
