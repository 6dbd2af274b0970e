"""A store that ends with its process."""

from collections.abc import Iterator, Sequence
from math import inf
from threading import Lock
from time import time

from acclimate.runtime.stores.base import RESERVED, Change, Key, Store


class MemoryStore(Store):
    place = "memory"

    def __init__(self) -> None:
        self._streams: dict[str, dict[str, tuple[bytes, float]]] = {}
        self._lifetimes: dict[str, tuple[float, float]] = {}  # in seconds, and when it ends
        self._lock = Lock()
        self._writes_until_sweep = 0

    def get(self, keys: Sequence[Key]) -> list[bytes | None]:
        with self._lock:
            now = time()
            return [self._value(key, now) for key in keys]

    def swap(self, changes: Sequence[Change], expire: float | None = None) -> bool:
        with self._lock:
            now = time()
            for key, old, _, _ in changes:
                if self._value(key, now) != old:
                    return False
            for (stream, name), _, new, lifetime in changes:
                self._streams.setdefault(stream, {})[name] = new, now + (lifetime or inf)
                if expire or stream in self._lifetimes:
                    seconds = expire or self._lifetimes[stream][0]
                    self._lifetimes[stream] = seconds, now + seconds
                self._writes_until_sweep -= bool(lifetime or self._lifetimes)
            if self._writes_until_sweep < 0:
                self._sweep()
        return True

    def entries(self, stream: str) -> dict[str, bytes]:
        with self._lock:
            return {name: value for name, (value, _) in self._live(stream).items()}

    def streams(self) -> Iterator[str]:
        with self._lock:
            self._sweep()
            return iter([stream for stream in self._streams if stream != RESERVED])

    def delete(self, stream: str) -> bool:
        with self._lock:
            held = bool(self._live(stream))
            self._streams.pop(stream, None)
            self._lifetimes.pop(stream, None)
        return held

    def close(self) -> None:
        """There is nothing to release."""

    def _value(self, key: Key, now: float) -> bytes | None:
        value, expires = self._held(key[0], now).get(key[1], (None, inf))
        return value if expires > now else None

    def _held(self, stream: str, now: float) -> dict[str, tuple[bytes, float]]:
        if stream in self._lifetimes and self._lifetimes[stream][1] <= now:
            del self._lifetimes[stream], self._streams[stream]
        return self._streams.get(stream, {})

    def _live(self, stream: str) -> dict[str, tuple[bytes, float]]:
        now = time()
        return {name: held for name, held in self._held(stream, now).items() if held[1] > now}

    def _sweep(self) -> None:
        """Drop what has expired. Done once in as many writes as there are entries, it is cheap."""
        self._streams = {s: live for s in list(self._streams) if (live := self._live(s))}
        self._lifetimes = {s: life for s, life in self._lifetimes.items() if s in self._streams}
        self._writes_until_sweep = sum(map(len, self._streams.values()))
