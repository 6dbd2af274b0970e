"""`acclimate serve`."""

import os
from functools import partial
from typing import Annotated

from typer import Option

from acclimate.cli.options import ModelFolder
from acclimate.cli.streams import Expire
from acclimate.errors import SettingError


def serve(
    model: ModelFolder,
    state: Annotated[
        str, Option(metavar="STORE", help="A SQLite file, a redis:// URL or :memory:.")
    ] = "streams.db",
    host: Annotated[
        str,
        Option(metavar="H", help="Any but loopback needs a bearer token in ACCLIMATE_TOKEN."),
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8000,
    no_auth: Annotated[
        bool, Option("--no-auth", help="With no token set, serve anyone who reaches the port.")
    ] = False,
    expire: Expire = None,
    keep_keys: Annotated[
        float, Option(metavar="SECONDS", help="How long an Idempotency-Key is remembered.")
    ] = 86_400,
    max_queue: Annotated[
        int, Option(metavar="N", min=1, help="Unanswered requests past which the reply is 429.")
    ] = 1024,
) -> None:
    """Serve a model over HTTP, with a state for each stream."""
    from acclimate.model import load
    from acclimate.runtime import Streams

    try:
        from acclimate import server
    except ImportError as error:
        raise SettingError(f"serving needs the `serve` extra: {error}") from None

    access = server.Access(os.environ.get(server.TOKEN_VARIABLE, "").strip(), anyone=no_auth)
    open_streams = partial(Streams, state=state, expire=expire, keep_keys=keep_keys)
    server.serve(load(model), open_streams, access, host, port, max_queue)
