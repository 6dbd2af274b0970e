"""Samples on their way to the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.cells import as_text
from acclimate.errors import SampleError
from acclimate.model import Model

MAX_ID = 1024  # characters


@dataclass
class Batch:
    """Prepared samples, with each stream's in the order in which they count."""

    streams: Sequence[str] | NDArray[Any]
    x: NDArray[Any]
    errors: dict[int, str]  # by position; these rows of `x` are ignored
    keys: dict[int, str]  # idempotency keys, by position
    adapt: NDArray[np.bool_]


class BatchBuilder:
    """Builds a `Batch` from raw samples, one at a time."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._blank = np.zeros(model.preprocessor.shape, model.preprocessor.dtype)
        self._rows: list[tuple[str, NDArray[Any], str | None, str | None, bool]] = []

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, stream: str, sample: Any, key: str | None = None, adapt: bool = True) -> None:
        try:
            x = self._model.prepare(sample)
            self._rows.append((stream_id(stream), x, None, key if adapt else None, adapt))
        except SampleError as error:
            self.refuse(stream, str(error))

    def refuse(self, stream: str, error: str) -> None:
        self._rows.append((stream, self._blank, error, None, True))

    def truncate(self, length: int) -> None:
        del self._rows[length:]

    def batch(self) -> Batch:
        streams, x, errors, keys, adapt = zip(*self._rows, strict=True)
        return Batch(
            streams, np.array(x), _by_position(errors), _by_position(keys), np.array(adapt)
        )


def _by_position(texts: Sequence[str | None]) -> dict[int, str]:
    return {position: text for position, text in enumerate(texts) if text is not None}


def stream_id(stream: object) -> str:
    """An id as text. A number names the stream that it names in a table."""
    if not isinstance(stream, str):
        if not isinstance(stream, Real):
            raise SampleError(f"a stream id is text, not {type(stream).__name__}")
        stream = as_text(stream)
    if not 0 < len(stream) <= MAX_ID:
        raise SampleError(f"a stream id has 1 to {MAX_ID} characters, not {len(stream)}")
    try:
        stream.encode()
    except UnicodeEncodeError:
        raise SampleError(f"the stream id {stream!r} is not valid Unicode") from None
    return stream
