"""What a store holds on a stream: a state for each model, and receipts of idempotency keys.

Later releases must read these bytes, so a new layout needs a new FORMAT.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from struct import Struct as Layout
from time import time
from typing import Any
from unicodedata import normalize

import numpy as np
from msgspec import UNSET, Struct
from numpy.typing import NDArray

from acclimate.errors import SettingError, StoreError
from acclimate.model import Model
from acclimate.model.health import Health, health_of
from acclimate.runtime.stores import Store

FORMAT = 2  # the newest; an entry is written in the oldest that can hold it
STATE, RECEIPT = "state/", "receipt/"  # an entry's name goes on with its model's id
FLOAT = np.dtype("<f4")

_STATE = Layout("<IQd")  # format, samples seen, Unix time of the last; then the model's state


class Context(Struct):
    """What one model has taken in from a stream."""

    model: str
    seen: int
    updated: datetime


class Holdings(Struct):
    """All that a store holds on a stream."""

    stream: str
    contexts: list[Context]
    idempotency_keys: int


def pack_state(seen: int, state: NDArray[np.float32]) -> bytes:
    return _STATE.pack(1, seen, time()) + state.astype(FLOAT, copy=False).tobytes()


def unpack_state(record: bytes) -> tuple[int, NDArray[np.float32]]:
    return unpack_header(_STATE, record)[1], np.frombuffer(record, FLOAT, -1, _STATE.size)


def unpack_header(layout: Layout, record: bytes) -> tuple[Any, ...]:
    fields = layout.unpack_from(record)
    if fields[0] > FORMAT:
        raise StoreError(f"a stored stream has the newer format {fields[0]}; upgrade acclimate")
    return fields


def states(
    store: Store, model: Model, streams: Iterable[str]
) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Those of the streams that have a state for this model, with it. Read a page at a time."""
    streams = iter(streams)
    while page := list(islice(streams, 1000)):
        held = zip(page, store.get([(stream, STATE + model.id) for stream in page]), strict=True)
        yield from ((stream, unpack_state(record)[1]) for stream, record in held if record)


def healths(store: Store, model: Model, streams: Iterable[str]) -> dict[str, Health]:
    if model.manifest.health is UNSET:
        raise SettingError(
            "this model keeps no health; fit it again with the default method (no --method)"
        )
    found = states(store, model, streams)
    return {name: health for name, state in found if (health := health_of(model.manifest, state))}


def health(store: Store, model: Model, stream: str) -> Health | None:
    return next(iter(healths(store, model, _spellings(stream)).values()), None)


def holdings(store: Store, stream: str) -> Holdings | None:
    for spelling in _spellings(stream):
        if entries := store.entries(spelling):
            break
    else:
        return None
    contexts = []
    for name, record in sorted(entries.items()):
        if name.startswith(STATE):
            _, seen, updated = unpack_header(_STATE, record)
            when = datetime.fromtimestamp(int(updated), UTC)
            contexts.append(Context(name.removeprefix(STATE), seen, when))
    return Holdings(spelling, contexts, sum(name.startswith(RECEIPT) for name in entries))


def forget(store: Store, stream: str) -> bool:
    """Remove all that is held on a stream. True if there was any."""
    return any(map(store.delete, _spellings(stream)))


def _spellings(stream: str) -> list[str]:
    """The ids under which to look for a stream: the exact one, then NFC, as files give them."""
    return list(dict.fromkeys([stream, normalize("NFC", stream)]))
