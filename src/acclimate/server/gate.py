"""What every request passes first: who may ask, and the clock and count of replies."""

from dataclasses import dataclass
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from time import perf_counter
from urllib.parse import urlsplit

from fastapi import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from acclimate.errors import SettingError
from acclimate.server.metrics import Metrics
from acclimate.server.replies import refusal

PUBLIC = {"/healthz", "/docs", "/openapi.json"}
TOKEN_VARIABLE = "ACCLIMATE_TOKEN"


@dataclass(frozen=True)
class Access:
    """Who is served: holders of the token if there is one, else `anyone` or only this machine."""

    token: str | None = None
    anyone: bool = False

    def check_host(self, host: str) -> None:
        if not (self.token or self.anyone or is_loopback(host)):
            raise SettingError(
                f"other machines could reach {host or 'every address'}, and read, change or delete "
                f"any stream. Set a bearer token in {TOKEN_VARIABLE}, or pass --no-auth if "
                "something in front of the server checks who is asking"
            )

    def refuse(self, headers: dict[bytes, bytes]) -> Response | None:
        if self.token:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not compare_digest(
                given.strip(), self.token.encode()
            ):
                return refusal(401, "send the server's token as `Authorization: Bearer TOKEN`")
        elif not (self.anyone or _is_local(headers.get(b"host", b""), headers.get(b"origin"))):
            return refusal(
                403,
                "without a token, this server answers only requests to localhost that come from "
                f"no other web page; set {TOKEN_VARIABLE}, or pass --no-auth",
            )
        return None


class Gate:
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
        return await (refused or self._app)(scope, receive, counted)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=16)
def _is_local(host: bytes, origin: bytes | None) -> bool:
    """Any web page that the user opens can post to loopback, directly or by rebinding its name."""
    try:
        name = urlsplit(b"//" + host).hostname or b""
    except ValueError:
        return False
    return is_loopback(name.decode()) and origin in (None, b"http://" + host)
