"""One queue and one worker: whatever arrives while a batch runs becomes the next batch.

So a lone request never waits for company, and a busy server pays for one commit a batch. A request
whose images are still being decoded keeps its place, and holds up only its own streams: each
stream's requests take effect in the order in which they arrived.
"""

import asyncio
from dataclasses import dataclass, field
from itertools import islice
from time import monotonic
from typing import Any

import numpy as np

from acclimate.runtime import Prediction
from acclimate.runtime.batch import Batch
from acclimate.runtime.engine import Engine
from acclimate.runtime.records import forget
from acclimate.server.metrics import Metrics
from acclimate.server.preparing import Preparer
from acclimate.server.requests import Row
from acclimate.server.uploads import overdue

MAX_BATCH = 256  # samples after which no further request joins a batch


@dataclass(eq=False, slots=True)
class _Waiting:
    rows: list[Row]
    deletes: bool = False  # the stream of its one row
    ready_since: float | None = None
    done: asyncio.Future[Any] = field(default_factory=asyncio.Future)

    def settle(self, result: Any) -> None:
        if not self.done.cancelled():
            failed = isinstance(result, Exception)
            (self.done.set_exception if failed else self.done.set_result)(result)


class Batcher:
    def __init__(self, engine: Engine, metrics: Metrics) -> None:
        self._engine, self._metrics = engine, metrics
        self._preparer = Preparer(engine.model)
        self.blank = np.zeros(engine.model.preprocessor.shape, engine.model.preprocessor.dtype)
        self._queue: list[_Waiting] = []
        self._worker: asyncio.Task[None] | None = None

    async def answer(self, rows: list[Row]) -> list[Prediction]:
        """The answers to raw rows, once they are committed."""
        return await self._in_turn(_Waiting(rows), self._preparer.prepare_quick(rows))

    async def delete(self, stream: str) -> None:
        await self._in_turn(_Waiting([Row(stream)], deletes=True), [])

    async def _in_turn(self, request: _Waiting, undecoded: list[Row]) -> Any:
        self._queue.append(request)
        try:
            if undecoded:
                await self._preparer.decode(undecoded)
            request.ready_since = monotonic()
        finally:
            if request.ready_since is None:
                self._queue.remove(request)
            if self._worker is None or self._worker.done():
                self._worker = asyncio.create_task(self._work())
        return await request.done

    async def _work(self) -> None:
        while requests := self._take():
            try:
                results = await asyncio.to_thread(self._run, requests)
            except Exception as error:
                results = [error] * len(requests)
            for request, result in zip(requests, results, strict=True):
                request.settle(result)

    def _take(self) -> list[_Waiting]:
        """The next batch, or one delete. What stays behind holds up its streams' later requests."""
        taken: list[_Waiting] = []
        kept, held_up, room = [], set[str](), MAX_BATCH
        for request in self._queue:
            streams = [row.stream for row in request.rows] if room > 0 else ()
            if room <= 0 or request.ready_since is None or not held_up.isdisjoint(streams):
                kept.append(request)
                held_up.update(streams)
            elif request.deletes and taken:
                kept.append(request)
                room = 0
            elif refused := overdue(request.ready_since):
                request.settle(refused)
            else:
                taken.append(request)
                room = 0 if request.deletes else room - len(request.rows)
        self._queue = kept
        return taken

    def _run(self, requests: list[_Waiting]) -> list[Any]:
        rows = [row for request in requests for row in request.rows]
        if requests[0].deletes:
            return [forget(self._engine.store, rows[0].stream)]
        batch = Batch(
            [row.stream for row in rows],
            np.array([self.blank if row.error else row.sample for row in rows]),
            {position: row.error for position, row in enumerate(rows) if row.error},
            {position: row.key for position, row in enumerate(rows) if row.key},
            np.array([row.adapt for row in rows]),
            np.array([row.label for row in rows], np.int64),
        )
        answers = self._engine.answer(batch)
        self._metrics.count_batch(answers)
        each = iter(answers)
        return [list(islice(each, len(request.rows))) for request in requests]
