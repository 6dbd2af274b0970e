"""Preparing rows for the model. Files, which can take seconds, are decoded on other threads.

Large files take turns on a thread of their own: that bounds their memory, and leaves small ones
a way past them.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from starlette.exceptions import HTTPException

from acclimate.errors import SampleError
from acclimate.model import Model
from acclimate.server.requests import Row
from acclimate.server.uploads import SMALL, overdue

MAX_REQUEST_PIXELS = 128_000_000  # or samples of sound
TINY_PIXELS, LARGE_PIXELS = 256 * 256, 4_000_000


class Preparer:
    def __init__(self, model: Model) -> None:
        self._model, self._cost = model, model.preprocessor.file_cost
        self._small, self._large = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def prepare_quick(self, rows: list[Row]) -> list[Row]:
        """Prepare the rows that take little time, and return the others, for `decode`.

        Parsed JSON is never left to wait, as it takes far more memory than its text.
        """
        slow = []
        for row in rows:
            if isinstance(row.sample, bytes) and (len(rows) > 1 or not self._is_tiny(row.sample)):
                slow.append(row)
            elif not row.error:
                self._prepare(row)
        return slow

    async def decode(self, rows: list[Row]) -> None:
        in_thread, arrived = asyncio.get_running_loop().run_in_executor, monotonic()
        cost = await in_thread(self._small, sum, (self._cost(row.sample) for row in rows))
        if cost > MAX_REQUEST_PIXELS:
            kind, unit = self._model.schema.kind, self._model.preprocessor.file_unit
            limit = f"a request may have up to {MAX_REQUEST_PIXELS:,}; send fewer at a time"
            raise HTTPException(413, f"the {kind}s have {cost:,} {unit}, and {limit}")

        def decode_all() -> None:
            if refused := overdue(arrived):
                raise refused
            for row in rows:
                self._prepare(row)

        await in_thread(self._large if cost > LARGE_PIXELS else self._small, decode_all)

    def _prepare(self, row: Row) -> None:
        try:
            row.sample = self._model.prepare(row.sample)
        except SampleError as error:
            row.sample, row.error = None, str(error)

    def _is_tiny(self, file: bytes) -> bool:
        """Whether to decode it costs less than to hand it to a thread."""
        return len(file) <= SMALL and self._cost(file) <= TINY_PIXELS
