"""What every request passes first: the check of who asks, and the clock and count of replies."""

from asyncio import CancelledError
from contextlib import suppress
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from acclimate.server.auth import Access
from acclimate.server.metrics import Metrics
from acclimate.server.replies import refusal

PUBLIC = {"/healthz", "/docs", "/openapi.json"}


class Middleware:
    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics) -> None:
        self._app, self._access, self._metrics = app, access, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        # Route on the path as it was sent. Decoded, "a%0A" would match as "a", and ids that are
        # not UTF-8 would all become one.
        path = scope["path"] = scope["raw_path"].decode("latin-1")
        arrived = perf_counter()

        async def counted(message: Message) -> None:
            if status := message.get("status"):
                if status >= 400:
                    self._metrics.refusals.labels(status).inc()
                if path.startswith("/v1/"):
                    self._metrics.latency.observe(perf_counter() - arrived)
            await send(message)

        refused = None if path in PUBLIC else self._access.refuse(dict(scope["headers"]))
        try:
            return await (refused or self._app)(scope, receive, counted)
        except CancelledError:  # the time for shutting down is over, and Uvicorn would log a 500
            with suppress(RuntimeError):  # the reply had begun
                await refusal(503, "the server is stopping; retry")(scope, receive, counted)
