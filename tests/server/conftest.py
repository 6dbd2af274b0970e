import sqlite3
from contextlib import ExitStack, closing, contextmanager

import pytest

from tests.runtime.own_redis import lasting, own_redis  # noqa: F401
from tests.runtime.toys import image_toy
from tests.server.own_server import OwnServer


@pytest.fixture(scope="session")
def model():
    return image_toy(learns=True)


@pytest.fixture(scope="session")
def folder(model, tmp_path_factory):
    model.save(folder := tmp_path_factory.mktemp("model"))
    return folder


@pytest.fixture
def start(folder, tmp_path):
    """Starts servers in the test's folder, and ends them with the test."""
    with ExitStack() as stack:

        def start(*options, model=folder, **settings):
            return stack.enter_context(
                closing(OwnServer(model, *options, cwd=tmp_path, **settings))
            )

        yield start


@pytest.fixture
def stalled(tmp_path):
    """Within this, the default store takes no write, so requests pile up."""

    @contextmanager
    def stalled():
        with closing(sqlite3.connect(tmp_path / "streams.db-lock")) as lock:
            lock.execute("BEGIN IMMEDIATE")
            yield

    return stalled
