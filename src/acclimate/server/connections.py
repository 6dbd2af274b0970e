"""Limits on the part of a request that comes before its body."""

from asyncio import TimerHandle
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD = 64 << 10  # bytes of a request's line and headers
HEAD_SECONDS = 10


class Connection(HttpToolsProtocol):
    """Uvicorn's fast parser, which by itself would wait for headers, and collect them, without end.

    Its own timeout runs only from a reply to the next byte.
    """

    _head: int | None = 0  # bytes so far; `None` during a body
    _timer: TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._close_in(HEAD_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        self._close_in(None)
        super().connection_lost(exc)

    def data_received(self, data: Any) -> None:
        if self._head is not None:
            if self._head > MAX_HEAD:
                return self.send_400_response(f"the headers may have up to {MAX_HEAD:,} bytes")
            self._head += len(data)
        super().data_received(data)
        if self._timer is None and self.cycle and self.cycle.response_complete:
            # Part of the next head, or the rest of a refused body, which is read and dropped.
            self._close_in(self.timeout_keep_alive if self._head in (None, 0) else HEAD_SECONDS)
        return None

    def on_headers_complete(self) -> None:
        self._head = None
        self._close_in(None)
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head = 0
        super().on_message_complete()

    def _close_in(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_later(seconds, self.transport.abort) if seconds else None
