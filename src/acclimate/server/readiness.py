"""Whether the store takes writes."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import monotonic

from acclimate.errors import StoreError
from acclimate.runtime.stores import Store

log = logging.getLogger(__name__)

WATCH_SECONDS, LOG_SECONDS = 60, 10


class StoreProbe:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._probe: asyncio.Task[None] | None = None
        self._quiet_until = 0.0

    async def check(self) -> None:
        """Raise `StoreError` unless a write commits. Callers that overlap share one write."""
        if self._probe is None or self._probe.done():
            self._probe = asyncio.create_task(asyncio.to_thread(self._store.check))
        await asyncio.shield(self._probe)

    def report(self, error: StoreError) -> None:
        """Log a failure, but not once for every request: the disk may be what is full."""
        if monotonic() >= self._quiet_until:
            self._quiet_until = monotonic() + LOG_SECONDS
            log.error("%s", error)

    @asynccontextmanager
    async def watching(self, _: object) -> AsyncIterator[None]:
        """Check now and then. A write sweeps out what has expired, so an idle store is swept."""
        task = asyncio.create_task(self._watch())
        yield
        task.cancel()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            try:
                await self.check()
            except StoreError as error:
                self.report(error)
