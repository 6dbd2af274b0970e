"""A server in a process of its own."""

import re
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from time import perf_counter
from typing import NamedTuple


class Server(NamedTuple):
    pid: int
    port: int
    ready: float  # seconds from the start of the process to its first healthy reply


@contextmanager
def started(*arguments):
    start = perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not (address := re.search(r"http://127.0.0.1:(\d+)", said)):
                said += process.stderr.readline() or sys.exit(said)
            with closing(HTTPConnection("127.0.0.1", int(address[1]))) as connection:
                connection.request("GET", "/healthz")
                if connection.getresponse().status != 200:
                    sys.exit("the server is not healthy")
            yield Server(process.pid, int(address[1]), perf_counter() - start)
        finally:
            process.terminate()
