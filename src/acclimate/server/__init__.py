"""The HTTP server. A request passes `auth`, a route in `app`, `requests` and `batching`."""

from acclimate.server.app import create_app
from acclimate.server.auth import TOKEN_VARIABLE, Access
from acclimate.server.run import serve

__all__ = ["TOKEN_VARIABLE", "Access", "create_app", "serve"]
