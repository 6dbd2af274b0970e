"""A store that ends with its process."""

from collections.abc import Iterator, Sequence
from math import inf
from threading import Lock
from time import time

from acclimate.runtime.stores.base import PROBE, Change, Key, Store


class MemoryStore(Store):
    place = "memory"

    def __init__(self) -> None:
        self._streams: dict[str, dict[str, tuple[bytes, float]]] = {}
        self._lock = Lock()
        self._writes_until_sweep = 0

    def get(self, keys: Sequence[Key]) -> list[bytes | None]:
        with self._lock:
            return list(map(self._value, keys))

    def swap(self, changes: Sequence[Change]) -> bool:
        with self._lock:
            for key, old, _, _ in changes:
                if self._value(key) != old:
                    return False
            for (stream, name), _, new, lifetime in changes:
                expires = inf
                if lifetime is not None:
                    expires = time() + lifetime
                    self._writes_until_sweep -= 1
                self._streams.setdefault(stream, {})[name] = new, expires
            if self._writes_until_sweep < 0:
                self._sweep()
        return True

    def entries(self, stream: str) -> dict[str, bytes]:
        with self._lock:
            return {name: value for name, (value, _) in self._live(stream).items()}

    def streams(self) -> Iterator[str]:
        with self._lock:
            self._sweep()
            return iter([stream for stream in self._streams if stream != PROBE])

    def delete(self, stream: str) -> bool:
        with self._lock:
            held = bool(self._live(stream))
            self._streams.pop(stream, None)
        return held

    def close(self) -> None:
        """There is nothing to release."""

    def _value(self, key: Key) -> bytes | None:
        stream, name = key
        value, expires = self._streams.get(stream, {}).get(name, (None, inf))
        return value if expires is inf or expires > time() else None

    def _live(self, stream: str) -> dict[str, tuple[bytes, float]]:
        now = time()
        return {name: held for name, held in self._streams.get(stream, {}).items() if held[1] > now}

    def _sweep(self) -> None:
        """Drop what has expired. Done once in as many writes as there are entries, it is cheap."""
        self._streams = {stream: live for stream in self._streams if (live := self._live(stream))}
        self._writes_until_sweep = sum(map(len, self._streams.values()))
