"""Receiving request bodies, within limits on their size and time and on all that are unanswered."""

import asyncio
from dataclasses import dataclass, field
from math import prod
from time import monotonic
from typing import NamedTuple, Self

from starlette.exceptions import HTTPException
from starlette.requests import Request

from acclimate.modalities.base import Preprocessor

MB = 1 << 20
MAX_FILE, MAX_JSON = 32 * MB, 4 * MB  # parsed JSON can take 25 times its size
MAX_HELD = 128 * MB  # all the requests that are not yet answered
SMALL = 64 << 10  # bytes of a request that is let in however much others hold
UPLOAD_SECONDS, STALL_SECONDS = 60, 10
MAX_WAIT = 10  # seconds in a queue; past that, the client has probably given up


def overdue(queued: float) -> HTTPException | None:
    """The refusal of a request that has waited too long since it was `queued`."""
    if monotonic() - queued <= MAX_WAIT:
        return None
    return HTTPException(429, f"the request waited over {MAX_WAIT} seconds; retry shortly")


@dataclass
class Backlog:
    """The number and bytes of the requests that are not yet answered. For the event loop only."""

    max_count: int
    count: int = 0
    size: int = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # to read a piece of a large body


class Body(NamedTuple):
    content: bytes
    content_type: bytes
    is_json: bool  # else a file, bare or in a form
    key: str | None  # the Idempotency-Key


class Upload:
    """A request, which counts in the backlog until it has been answered."""

    def __init__(self, backlog: Backlog, request: Request) -> None:
        self._backlog, self._request = backlog, request
        self._size = 0

    def __enter__(self) -> Self:
        if (waiting := self._backlog.count) >= self._backlog.max_count:
            raise HTTPException(429, f"{waiting} requests are waiting already; retry shortly")
        self._backlog.count += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._backlog.count -= 1
        self._backlog.size -= self._size

    def reserve(self, size: int) -> None:
        """Count memory that the request is about to take. One that is alone is never refused."""
        self._size += size
        self._backlog.size += size
        if self._size > SMALL and self._backlog.size > max(MAX_HELD, self._size):
            raise HTTPException(429, "too much data is waiting already; retry shortly")

    async def read(self, preprocessor: Preprocessor) -> Body:
        headers = dict(self._request.scope["headers"])
        content_type = headers.get(b"content-type", b"")
        declared = int(headers.get(b"content-length", 0))
        key = headers.get(b"idempotency-key", b"").decode(errors="backslashreplace")
        max_json = max(MAX_JSON, 32 * prod(preprocessor.shape))
        medium = preprocessor.media_type.partition("/")[0]
        is_json = not medium or b"json" in content_type.partition(b";")[0]
        now = asyncio.get_running_loop().time
        deadline, body, more = now() + UPLOAD_SECONDS, bytearray(), True
        while True:
            kind, limit = ("a JSON", max_json) if is_json else (f"an {medium}", MAX_FILE)
            if max(declared, len(body)) > limit:
                raise HTTPException(413, f"{kind} body may have up to {limit:,} bytes")
            if not more:
                return Body(bytes(body), content_type, is_json, key or None)
            piece, more = await self._receive(min(deadline, now() + STALL_SECONDS))
            if not body:  # curl and others label JSON as a form unless told
                is_json |= piece.lstrip()[:1] in (b"{", b"[")
            self.reserve(len(piece))
            body += piece
            if more and len(body) > SMALL:
                # The loop accepts one connection a round, so uploads must keep its rounds short.
                async with self._backlog.turn:
                    await asyncio.sleep(0)

    async def _receive(self, deadline: float) -> tuple[bytes, bool]:
        try:
            async with asyncio.timeout_at(deadline):
                message = await self._request.receive()
        except TimeoutError:
            late = f"stalled for {STALL_SECONDS} seconds or took over {UPLOAD_SECONDS}"
            raise HTTPException(408, f"the body {late}") from None
        if message["type"] != "http.request":
            raise HTTPException(400, "the body was cut short")
        return message.get("body", b""), message.get("more_body", False)
