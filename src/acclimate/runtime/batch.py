"""Samples on their way to the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.cells import as_text
from acclimate.data.labels import Vocabulary
from acclimate.errors import SampleError
from acclimate.messages import listed, quoted
from acclimate.model import Model

MAX_ID = 1024  # characters
CANNOT_LEARN = (
    "this model cannot learn from labels; fit it again with the default method (no --method)"
)


@dataclass
class Batch:
    """Prepared samples, with each stream's in the order in which they count.

    A row that does not `adapt` is only answered, or with a label, only learned from.
    """

    streams: Sequence[str] | NDArray[Any]
    x: NDArray[Any]
    errors: dict[int, str]  # by position; these rows of `x` are ignored
    keys: dict[int, str]  # idempotency keys, by position; none for a row that changes nothing
    adapt: NDArray[np.bool_]
    labels: NDArray[np.int64] | None = None  # each learned after its own answer; -1 for none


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


def label_index(model: Model, label: object, *, optional: bool = False) -> int:
    """A label's place among the model's. A missing one is -1 if it is `optional`."""
    known, missing = _vocabularies(model.labels, model.schema.missing or ())
    if (index := known.index(label)) < 0 and optional and missing.index(label) >= 0:
        return -1
    if not model.learns:
        raise SampleError(CANNOT_LEARN)
    if index >= 0:
        return index
    given = f"{quoted(as_text(label))} is unknown" if as_text(label) else "is missing"
    raise SampleError(f"the label {given}; the model knows {listed(model.labels)}")


@lru_cache(8)
def _vocabularies(labels: tuple[str, ...], missing: tuple[str, ...]) -> tuple[Vocabulary, ...]:
    return Vocabulary(labels), Vocabulary(["", *missing])
