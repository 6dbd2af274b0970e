"""`acclimate serve` as a real process on loopback."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from io import BytesIO
from urllib.parse import quote

import httpx
from PIL import Image


class OwnServer:
    def __init__(self, model, *options, cwd, token="", python=(sys.executable, "-m", "acclimate")):
        self.process = subprocess.Popen(
            [*python, "serve", str(model), "--port", "0", *map(str, options)],
            cwd=cwd,
            env=os.environ | {"ACCLIMATE_TOKEN": token},
            stderr=subprocess.PIPE,
            text=True,
        )
        self.said = ""
        while not (address := re.search(r"http://127.0.0.1:(\d+)", self.said)):
            line = self.process.stderr.readline()
            assert line, self.said
            self.said += line
        self.port = int(address[1])
        self.http = httpx.Client(base_url=address[0], timeout=60, trust_env=False, verify=False)

    def post(self, stream, sample, key=None, verb="predict", label=None):
        """Send an array as `x`, a dict as the whole JSON, or bytes as they are."""
        if hasattr(sample, "tolist"):
            sample = {"x": sample.tolist()}
        if label is not None:
            sample, verb = sample | {"label": label}, "learn"
        body = {"json" if isinstance(sample, dict) else "content": sample}
        headers = {"Idempotency-Key": key} if key else {}
        return self.http.post(f"{path(stream)}/{verb}", headers=headers, **body)

    def send(self, pool, stream, file):
        """Send an image file, or for `None` a delete, whole. Gives a future of the reply's JSON."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        request = ("POST", f"{path(stream)}/predict", file) if file else ("DELETE", path(stream))
        connection.request(*request)

        def reply():
            with closing(connection):
                return json.loads(connection.getresponse().read() or "null")

        return pool.submit(reply)

    def answer(self, *arguments, **options):
        return self.post(*arguments, **options).raise_for_status().json()

    def seen(self, stream):
        reply = self.http.get(path(stream))
        return 0 if reply.status_code == 404 else reply.json()["contexts"][0]["seen"]

    def metric(self, name):
        found = re.search(
            rf"^acclimate_{re.escape(name)} (.+)", self.http.get("/metrics").text, re.M
        )
        return float(found[1]) if found else 0

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        self.http.close()
        with self.process.stderr as rest:
            assert "Traceback" not in (said := rest.read()), said


def path(stream):
    return f"/v1/streams/{quote(stream, safe='')}"


def png(pixels):
    file = BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
