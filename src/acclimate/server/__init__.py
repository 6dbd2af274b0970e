"""The HTTP server. A request passes `gate`, a route in `app` and `batcher`, in that order."""

from acclimate.server.app import create_app
from acclimate.server.gate import TOKEN_VARIABLE, Access
from acclimate.server.run import serve

__all__ = ["TOKEN_VARIABLE", "Access", "create_app", "serve"]
