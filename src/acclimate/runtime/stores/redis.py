"""A store in Redis or Valkey, which replicas on several machines can share.

Each entry is a string with its own expiry. A sorted set for each stream names its entries, scored
by when they expire, so that a stream can be listed and deleted whole.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from acclimate.errors import SettingError, StoreError
from acclimate.runtime.stores.base import PATIENCE, PROBE, Change, Key, Store

INDEX, ENTRY = "acclimate:1:stream:", "acclimate:1:entry:"
PASSWORD_VARIABLE = "ACCLIMATE_REDIS_PASSWORD"

# For each change, KEYS holds its entry and index, and ARGV its name, old value, new value and
# milliseconds to live (0 for ever). No stored value is empty, so "" stands for none.
_SWAP = """
for i = 1, #KEYS / 2 do
    if (redis.call('GET', KEYS[2 * i - 1]) or '') ~= ARGV[4 * i - 2] then return 0 end
end
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
for i = 1, #KEYS / 2 do
    local entry, index, life = KEYS[2 * i - 1], KEYS[2 * i], tonumber(ARGV[4 * i])
    redis.call('SET', entry, ARGV[4 * i - 1])
    if life > 0 then redis.call('PEXPIREAT', entry, now + life) end
    redis.call('ZADD', index, life > 0 and now + life or 'inf', ARGV[4 * i - 3])
    redis.call('ZREMRANGEBYSCORE', index, '-inf', now - 1)
    local last = redis.call('ZRANGE', index, -1, -1, 'WITHSCORES')[2]
    if last == 'inf' then redis.call('PERSIST', index) else redis.call('PEXPIREAT', index, last) end
end
return 1
"""
_DELETE = """
local held = 0
for _, name in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do
    held = held + redis.call('DEL', ARGV[1] .. name)
end
redis.call('DEL', KEYS[1])
return held
"""


class RedisStore(Store):
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            # A stray / or ? in a password would put the rest of it in the path, and so in messages.
            if not parts.hostname or "@" in parts.query + parts.fragment:
                raise ValueError
            if not re.fullmatch(r"(/\d*)?", parts.path):
                raise ValueError
            self._redis: Any = redis.Redis.from_url(
                url,
                password=os.environ.get(PASSWORD_VARIABLE),  # the URL's comes first
                socket_timeout=PATIENCE,
                socket_connect_timeout=PATIENCE,
                # A swap sent again after a lost reply would look like a lost race, and count twice.
                retry=Retry(NoBackoff(), 0),
            )
            self._redis.connection_pool.make_connection()  # finds unknown options
        except (ValueError, TypeError):
            raise SettingError(
                "a Redis URL reads redis://[:PASSWORD@]HOST[:PORT][/NUMBER], and redis-py's "
                f"options may follow. Percent-encode the password, or set {PASSWORD_VARIABLE}"
            ) from None
        self.place = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self._swap = self._redis.register_script(_SWAP)
        self._delete = self._redis.register_script(_DELETE)
        with self._using():
            self._redis.ping()

    def get(self, keys: Sequence[Key]) -> list[bytes | None]:
        with self._using():
            return self._redis.mget([_entry(*key) for key in keys]) if keys else []

    def swap(self, changes: Sequence[Change]) -> bool:
        keys: list[str] = []
        values: list[str | bytes | int] = []
        for (stream, name), old, new, lifetime in changes:
            keys += _entry(stream, name), INDEX + stream
            values += name, old or b"", new, ceil(1000 * (lifetime or 0))
        with self._using():
            return bool(self._swap(keys, values))

    def entries(self, stream: str) -> dict[str, bytes]:
        with self._using():
            names = [name.decode() for name in self._redis.zrange(INDEX + stream, 0, -1)]
        values = self.get([(stream, name) for name in names])
        return {name: value for name, value in zip(names, values, strict=True) if value}

    def streams(self) -> Iterator[str]:
        with self._using():
            indexes = set(self._redis.scan_iter(f"{INDEX}*", count=1000))  # a scan may repeat keys
        return iter({index.decode().removeprefix(INDEX) for index in indexes} - {PROBE})

    def delete(self, stream: str) -> bool:
        with self._using():
            return bool(self._delete([INDEX + stream], [_entry(stream, "")]))

    def close(self) -> None:
        self._redis.close()

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            raise StoreError(f"cannot use the store {self.place}: {error}") from error


def _entry(stream: str, name: str) -> str:
    return f"{ENTRY}{len(stream)}:{stream}:{name}"  # the length keeps ids with colons apart
