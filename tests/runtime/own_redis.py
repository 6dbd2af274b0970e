"""A Redis server of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess

import pytest


class OwnRedis:
    def __init__(self, folder):
        self.program = shutil.which("redis-server") or shutil.which("valkey-server")
        if not self.program:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("redis-server is not installed")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder = folder
        self.url = f"redis://:hunter2@127.0.0.1:{self.port}/0"

    def start(self):
        options = f"--port {self.port} --bind 127.0.0.1 --requirepass hunter2"
        durable = "--appendonly yes --appendfsync always"
        self.process = subprocess.Popen(
            [self.program, *options.split(), *durable.split()],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert any("Ready to accept" in line for line in self.process.stdout)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


@pytest.fixture
def own_redis(tmp_path_factory):
    server = OwnRedis(tmp_path_factory.mktemp("redis")).start()
    yield server
    server.kill()


@pytest.fixture(params=["sqlite", "redis"])
def lasting(request, tmp_path):
    """The place of a store that outlives a process."""
    if request.param == "redis":
        return request.getfixturevalue("own_redis").url
    return str(tmp_path / "streams.db")


@pytest.fixture(params=["memory", "sqlite", "redis"])
def place(request, tmp_path):
    """The place of a store of each kind."""
    if request.param == "redis":
        return request.getfixturevalue("own_redis").url
    return str(tmp_path / "streams.db") if request.param == "sqlite" else None
