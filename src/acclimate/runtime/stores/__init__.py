"""Where streams are kept: in memory, in a SQLite file or in Redis."""

from os import PathLike, fspath
from pathlib import Path

from acclimate.errors import SettingError
from acclimate.runtime.stores.base import RESERVED, Change, Key, Store
from acclimate.runtime.stores.memory import MemoryStore

__all__ = ["RESERVED", "Change", "Key", "Store", "is_file", "open_store"]


def open_store(place: str | PathLike[str] | None, *, create: bool = True) -> Store:
    """Open a SQLite file or a Redis URL. `None` and ":memory:" give a store in this process."""
    place = ":memory:" if place is None else fspath(place)
    if place == ":memory:":
        return MemoryStore()
    if is_file(place):
        from acclimate.runtime.stores.sqlite import SqliteStore

        return SqliteStore(Path(place), create=create)
    scheme = place.partition(":")[0]
    if scheme not in ("redis", "rediss"):
        raise SettingError(f"a store is a SQLite file's path or a redis:// URL, not {scheme}://")
    try:
        from acclimate.runtime.stores.redis import RedisStore
    except ImportError as error:
        raise SettingError(f"a Redis store needs the `serve` extra: {error}") from None
    return RedisStore(place)


def is_file(place: str) -> bool:
    return "://" not in place and not place.lower().startswith(("redis:", "rediss:", ":memory:"))
