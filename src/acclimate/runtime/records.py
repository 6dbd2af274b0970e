"""The bytes kept on a stream. Later releases must read them, so a new layout needs a new FORMAT.

Both kinds of entry are named after the model that made them, and no other model reads them.
"""

from datetime import UTC, datetime
from hashlib import sha256
from struct import Struct as Layout
from time import time
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from acclimate.errors import StoreError
from acclimate.runtime.stores import Store

FORMAT = 1
STATE, RECEIPT = "state/", "receipt/"

# Each header is followed by float32 values. All is little-endian.
_STATE = Layout("<IQd")  # format, samples seen, Unix time of the last; then the model's state
_RECEIPT = Layout("<IQf16s")  # format, samples seen, weight, fingerprint; then the probabilities
_FLOAT = np.dtype("<f4")


def state_name(model: str) -> str:
    return STATE + model


def pack_state(seen: int, state: NDArray[np.float32]) -> bytes:
    return _STATE.pack(FORMAT, seen, time()) + state.astype(_FLOAT, copy=False).tobytes()


def unpack_state(record: bytes) -> tuple[int, NDArray[np.float32]]:
    return _header(_STATE, record)[1], np.frombuffer(record, _FLOAT, -1, _STATE.size)


def receipt_name(model: str, key: str) -> str:
    """A receipt holds the answer that was given to the sample sent under an idempotency key."""
    return f"{RECEIPT}{model}/{_digest(str(key).encode()).hex()}"


def pack_receipt(seen: int, weight: float, sample: bytes, probabilities: NDArray[Any]) -> bytes:
    return _RECEIPT.pack(FORMAT, seen, weight, sample) + probabilities.astype(_FLOAT).tobytes()


def unpack_receipt(record: bytes) -> tuple[int, float, bytes, NDArray[np.float32]]:
    _, seen, weight, sample = _header(_RECEIPT, record)
    return seen, weight, sample, np.frombuffer(record, _FLOAT, -1, _RECEIPT.size)


def fingerprint(prepared: NDArray[Any]) -> bytes:
    return _digest(prepared.tobytes())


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


def holdings(store: Store, stream: str) -> Holdings | None:
    if not (entries := store.entries(stream)):
        return None
    contexts = []
    for name, record in sorted(entries.items()):
        if name.startswith(STATE):
            _, seen, updated = _header(_STATE, record)
            when = datetime.fromtimestamp(int(updated), UTC)
            contexts.append(Context(name.removeprefix(STATE), seen, when))
    return Holdings(stream, contexts, sum(name.startswith(RECEIPT) for name in entries))


def _header(layout: Layout, record: bytes) -> tuple[Any, ...]:
    fields = layout.unpack_from(record)
    if fields[0] != FORMAT:
        raise StoreError(f"a stored stream has the newer format {fields[0]}; upgrade acclimate")
    return fields


def _digest(content: bytes) -> bytes:
    return sha256(content).digest()[:16]
