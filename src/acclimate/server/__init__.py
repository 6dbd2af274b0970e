"""The HTTP server. A sample passes `app`, `uploads`, `requests`, `preparing` and `batcher`."""

from acclimate.server.app import create_app
from acclimate.server.auth import TOKEN_VARIABLE, Access
from acclimate.server.run import serve

__all__ = ["TOKEN_VARIABLE", "Access", "create_app", "serve"]
