"""A store in Redis or Valkey, which replicas on several machines can share.

Each entry is a string with its own expiry. A sorted set for each stream names its entries, scored
by when they expire, so that a stream can be listed and deleted whole. A stream that is set to
expire also has a hash with its lifetime and its end, and none of its keys lasts past that end.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from math import ceil, inf
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from acclimate.errors import SettingError, StoreError
from acclimate.runtime.stores.base import PATIENCE, RESERVED, Change, Key, Store

INDEX, ENTRY, LIFETIME = "acclimate:1:stream:", "acclimate:1:entry:", "acclimate:1:lifetime:"
PASSWORD_VARIABLE = "ACCLIMATE_REDIS_PASSWORD"

# For each change, KEYS holds its entry, index and lifetime, and ARGV its name, old value, new value
# and milliseconds to live. No stored value is empty, so "" stands for none. Last comes `expire`.
_SWAP = """
for i = 1, #KEYS / 3 do
    if (redis.call('GET', KEYS[3 * i - 2]) or '') ~= ARGV[4 * i - 2] then return 0 end
end
local clock, never = redis.call('TIME'), math.huge
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function expire(key, at)
    if at == never then redis.call('PERSIST', key) else redis.call('PEXPIREAT', key, at) end
end

-- Moving a stream's end moves its entries', so it moves in steps of a hundredth of the lifetime.
local function renew(index, lifetime, prefix)
    local held = redis.call('HMGET', lifetime, 'milliseconds', 'end')
    local old_life, old_end = tonumber(held[1]) or never, tonumber(held[2]) or never
    local life = tonumber(ARGV[#ARGV]) or old_life
    if life == old_life and old_end >= now + life then return old_end end
    local new_end = now + math.ceil(1.01 * life)
    local first = math.min(old_end, new_end)
    local later = redis.call('ZRANGEBYSCORE', index, first, 'inf', 'WITHSCORES')
    for k = 1, #later, 2 do expire(prefix .. later[k], math.min(later[k + 1], new_end)) end
    redis.call('HSET', lifetime, 'milliseconds', life, 'end', new_end)
    redis.call('PEXPIREAT', lifetime, life == never and 1 or new_end)
    return new_end
end

local ends = {}
for i = 1, #KEYS / 3 do
    local entry, index, name = KEYS[3 * i - 2], KEYS[3 * i - 1], ARGV[4 * i - 3]
    local own_end = now + (tonumber(ARGV[4 * i]) or never)
    ends[index] = ends[index] or renew(index, KEYS[3 * i], entry:sub(1, -#name - 1))
    redis.call('SET', entry, ARGV[4 * i - 1])
    expire(entry, math.min(own_end, ends[index]))
    redis.call('ZADD', index, own_end, name)
end
for index, stream_end in pairs(ends) do
    redis.call('ZREMRANGEBYSCORE', index, '-inf', now - 1)
    local last = redis.call('ZRANGE', index, -1, -1, 'WITHSCORES')[2]
    if last then expire(index, math.min(last, stream_end)) end
end
return 1
"""
_DELETE = """
local held = 0
for _, name in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do
    held = held + redis.call('DEL', ARGV[1] .. name)
end
redis.call('DEL', KEYS[1], KEYS[2])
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
        self._call(self._redis.ping)

    def get(self, keys: Sequence[Key]) -> list[bytes | None]:
        return self._call(self._redis.mget, [_entry(*key) for key in keys]) if keys else []

    def swap(self, changes: Sequence[Change], expire: float | None = None) -> bool:
        keys: list[str] = []
        values: list[str | bytes] = []
        for (stream, name), old, new, lifetime in changes:
            keys += _entry(stream, name), INDEX + stream, LIFETIME + stream
            values += name, old or b"", new, _milliseconds(lifetime)
        return bool(self._call(self._swap, keys, [*values, _milliseconds(expire)]))

    def entries(self, stream: str) -> dict[str, bytes]:
        names = [name.decode() for name in self._call(self._redis.zrange, INDEX + stream, 0, -1)]
        values = self.get([(stream, name) for name in names])
        return {name: value for name, value in zip(names, values, strict=True) if value}

    def streams(self) -> Iterator[str]:
        indexes = self._call(set, self._redis.scan_iter(f"{INDEX}*", count=1000))  # may repeat
        return iter({index.decode().removeprefix(INDEX) for index in indexes} - {RESERVED})

    def delete(self, stream: str) -> bool:
        keys = [INDEX + stream, LIFETIME + stream]
        return bool(self._call(self._delete, keys, [_entry(stream, "")]))

    def close(self) -> None:
        self._redis.close()

    def _call(self, command: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return command(*arguments)
        except redis.RedisError as error:
            # After a failover, open connections lead to the old primary, which refuses writes.
            self._redis.connection_pool.disconnect(inuse_connections=False)
            raise StoreError(f"cannot use the store {self.place}: {error}") from error


def _milliseconds(seconds: float | None) -> str:
    return "" if seconds is None else "inf" if seconds == inf else str(ceil(1000 * seconds))


def _entry(stream: str, name: str) -> str:
    return f"{ENTRY}{len(stream)}:{stream}:{name}"  # the length keeps ids with colons apart
