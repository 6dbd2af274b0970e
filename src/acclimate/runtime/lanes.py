from acclimate.model.model import cores

__all__ = ["cores"]
