"""Listening, and stopping."""

import gc
import logging
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import uvicorn
from starlette.types import ASGIApp

from acclimate.errors import SettingError
from acclimate.model import Model
from acclimate.runtime import Streams
from acclimate.server.app import create_app
from acclimate.server.auth import Access
from acclimate.server.connections import Connection

log = logging.getLogger(__name__)

GRACE_SECONDS = 25  # for unanswered requests; orchestrators commonly kill after 30


def serve(
    model: Model,
    open_streams: Callable[[Model], Streams],
    access: Access,
    host: str,
    port: int,
    max_queue: int,
) -> None:
    """Serve until SIGTERM or Ctrl-C, then answer the requests already begun, and return."""
    access.check_host(host)
    _warm_up(model)
    # The store comes last, so that a start that fails leaves no files behind.
    with _listen(host, port) as listener, open_streams(model) as streams:
        _run(create_app(streams, access, max_queue), streams, host, listener)


def _run(app: ASGIApp, streams: Streams, host: str, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        log_level="warning",
        access_log=False,  # its lines would hold stream ids
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # above a load balancer's usual 60, or it would reuse closed ones
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # the client gets the cause
    # Uvicorn raises the signal again once it has shut down; make that an ordinary return.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        address = f"[{host}]" if ":" in host else host
        log.info("Streams are kept in %s", streams.store.place)
        log.info("Serving %s at http://%s:%d", streams.model.id, address, listener.getsockname()[1])
        # Requests leave almost no cycles, and each collection stalls them all.
        gc.freeze()
        gc.set_threshold(20_000)
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SettingError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _warm_up(model: Model) -> None:
    """Open the graphs now, so that a broken one stops the start and not the first request."""
    x = np.zeros((1, *model.preprocessor.shape), model.preprocessor.dtype)
    model.step(np.zeros((1, model.state_size), np.float32), model.embed(x))
