from tests.runtime.own_redis import lasting, own_redis, place  # noqa: F401
