"""The bytes kept on a stream. Later releases must read them, so a new layout needs a new FORMAT.

Both kinds of entry are named after the model that made them, and no other model reads them.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from hashlib import sha256
from itertools import islice
from struct import Struct as Layout
from time import time
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from acclimate.errors import StoreError
from acclimate.runtime.stores import Store

FORMAT = 2  # the newest; an entry is written in the oldest that can hold it
STATE, RECEIPT = "state/", "receipt/"

# Each header is followed by float32 values. All is little-endian.
_STATE = Layout("<IQd")  # format, samples seen, Unix time of the last; then the model's state
_RECEIPT = Layout("<IQf16s")  # format, samples seen, weight, fingerprint; then the probabilities
_RECEIPT_2 = Layout(
    "<IQf16sii"
)  # and then the label learned and the one class kept, or -1 for each
_FLOAT = np.dtype("<f4")


def state_name(model: str) -> str:
    return STATE + model


def pack_state(seen: int, state: NDArray[np.float32]) -> bytes:
    return _STATE.pack(1, seen, time()) + state.astype(_FLOAT, copy=False).tobytes()


def unpack_state(record: bytes) -> tuple[int, NDArray[np.float32]]:
    return _header(_STATE, record)[1], np.frombuffer(record, _FLOAT, -1, _STATE.size)


class Receipt(NamedTuple):
    """The answer that was given to the sample sent under an idempotency key."""

    seen: int
    weight: float
    sample: bytes  # its fingerprint
    label: int  # that was learned from it, or -1
    probabilities: NDArray[np.float32]


def receipt_name(model: str, key: str, adapt: bool) -> str:
    """The keys of labels that come by themselves are apart from those of predictions."""
    return f"{RECEIPT}{model}/{'' if adapt else 'learn/'}{_digest(str(key).encode()).hex()}"


def pack_receipt(receipt: Receipt, brief: bool) -> bytes:
    """A brief one keeps only the largest probability. The others come back as NaN."""
    *header, label, probabilities = receipt
    only = int(np.nanargmax(probabilities)) if brief else -1
    values = (probabilities[only] if brief else probabilities).astype(_FLOAT).tobytes()
    if label == only == -1:
        return _RECEIPT.pack(1, *header) + values
    return _RECEIPT_2.pack(2, *header, label, only) + values


def unpack_receipt(record: bytes, classes: int) -> Receipt:
    layout = _RECEIPT if record[0] == 1 else _RECEIPT_2
    _, seen, weight, sample, label, only, *_ = *_header(layout, record), -1, -1
    values = np.frombuffer(record, _FLOAT, -1, layout.size)
    if only >= 0:
        values = np.where(np.arange(classes) == only, values, np.nan)
    return Receipt(seen, weight, sample, label, values)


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


def spellings(stream: str) -> list[str]:
    """The ids under which to look for a stream: the exact one, then NFC, as files give them."""
    return list(dict.fromkeys([stream, normalize("NFC", stream)]))


def forget(store: Store, stream: str) -> bool:
    """Remove all that is held on a stream. True if there was any."""
    return any(map(store.delete, spellings(stream)))


def holdings(store: Store, stream: str) -> Holdings | None:
    for spelling in spellings(stream):
        if entries := store.entries(spelling):
            break
    else:
        return None
    contexts = []
    for name, record in sorted(entries.items()):
        if name.startswith(STATE):
            _, seen, updated = _header(_STATE, record)
            when = datetime.fromtimestamp(int(updated), UTC)
            contexts.append(Context(name.removeprefix(STATE), seen, when))
    return Holdings(spelling, contexts, sum(name.startswith(RECEIPT) for name in entries))


def states(store: Store, model: str, streams: Iterable[str]) -> Iterator[tuple[str, bytes | None]]:
    """Each stream with its record for a model, read a page at a time."""
    streams = iter(streams)
    while page := list(islice(streams, 1000)):
        yield from zip(
            page, store.get([(stream, state_name(model)) for stream in page]), strict=True
        )


def under_other_models(store: Store, model: str, streams: Iterable[str]) -> list[str]:
    """Those that have a state, but none for this model."""
    new = (stream for stream, record in states(store, model, streams) if not record)
    return [s for s in new if any(name.startswith(STATE) for name in store.entries(s))]


def _header(layout: Layout, record: bytes) -> tuple[Any, ...]:
    fields = layout.unpack_from(record)
    if fields[0] > FORMAT:
        raise StoreError(f"a stored stream has the newer format {fields[0]}; upgrade acclimate")
    return fields


def _digest(content: bytes) -> bytes:
    return sha256(content).digest()[:16]
