"""One queue and one worker: whatever arrives while a batch runs becomes the next batch.

So a lone request never waits for company, a busy server pays for one commit a batch, and each
stream's requests take effect in the order in which they arrived.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException

from acclimate.errors import SampleError
from acclimate.runtime import Prediction
from acclimate.runtime.batch import BatchBuilder
from acclimate.runtime.engine import Engine
from acclimate.server.metrics import Metrics

MAX_BATCH = 256  # samples after which no further request joins a batch
MAX_WAIT = 10  # seconds; past that, the client has probably given up


class _Job(NamedTuple):
    work: Callable[[BatchBuilder], Any]
    alone: bool
    future: asyncio.Future[Any]
    queued: float


class Batcher:
    def __init__(self, engine: Engine, metrics: Metrics) -> None:
        self._engine, self._metrics = engine, metrics
        self._queue: deque[_Job] = deque()
        self._draining: asyncio.Task[None] | None = None

    def answer(self, add: Callable[[BatchBuilder], None]) -> asyncio.Future[list[Prediction]]:
        """The answers, once committed, to the samples that `add` puts into a batch."""
        return self._submit(add, alone=False)

    def in_turn(self, work: Callable[[], Any]) -> asyncio.Future[Any]:
        """Run `work` after all that came before it is committed, and before what comes later."""
        return self._submit(lambda _: work(), alone=True)

    def _submit(self, work: Callable[[BatchBuilder], Any], alone: bool) -> asyncio.Future[Any]:
        future = asyncio.get_running_loop().create_future()
        self._queue.append(_Job(work, alone, future, monotonic()))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._queue:
            for job, result in await asyncio.to_thread(self._next_batch):
                if job.future.cancelled():
                    continue
                if isinstance(result, Exception):
                    job.future.set_exception(result)
                else:
                    job.future.set_result(result)

    def _next_batch(self) -> list[tuple[_Job, Any]]:
        """Take jobs off the queue, and pair each with its result or its exception."""
        gathering = BatchBuilder(self._engine.model)
        done: list[tuple[_Job, Any]] = []
        joined: list[tuple[_Job, slice]] = []
        while self._queue and len(gathering) < MAX_BATCH and len(done) < MAX_BATCH:
            if self._queue[0].alone and joined:
                break
            job, start = self._queue.popleft(), len(gathering)
            try:
                if monotonic() - job.queued > MAX_WAIT:
                    raise HTTPException(
                        429, f"the request waited over {MAX_WAIT} seconds; retry shortly"
                    )
                result = job.work(gathering)
            except Exception as error:
                gathering.truncate(start)
                # Without its traceback, which would keep the parsed body in memory.
                unusable = isinstance(error, SampleError)
                done.append((job, HTTPException(422, str(error)) if unusable else error))
                continue
            if job.alone:
                return [*done, (job, result)]
            joined.append((job, slice(start, len(gathering))))
        if not joined:
            return done
        try:
            answers = self._engine.answer(gathering.batch())
        except Exception as error:
            return done + [(job, error) for job, _ in joined]
        self._metrics.count_batch(answers)
        return done + [(job, answers[rows]) for job, rows in joined]
