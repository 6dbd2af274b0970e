"""Measure how long a small request takes beside 40 uploads of 50-megapixel JPEGs.

    python -m benchmarks.serving.uploads MODEL [--quick] [--dir FOLDER]

MODEL takes images. An upload that gets 429 is sent again, as the reply asks.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from io import BytesIO
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, sleep

import numpy as np
from PIL import Image

from benchmarks.measuring import peak_bytes, seconds
from benchmarks.reporting import Target, print_table, print_targets
from benchmarks.serving import started


def jpeg(width, height):
    """Smooth noise, which compresses about as well as a photograph."""
    coarse = np.random.default_rng(0).integers(0, 256, (height // 16, width // 16, 3), np.uint8)
    Image.fromarray(coarse).resize((width, height)).save(file := BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def post(port, stream, body):
    while True:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", f"/v1/streams/{stream}/predict", body)
            reply = connection.getresponse()
            content = reply.read()
        if reply.status == 200:
            return
        if reply.status != 429:
            raise RuntimeError(content)
        sleep(int(reply.headers["Retry-After"]))


def main(model, store, uploads=40, size=(8660, 5774)):
    small, large = jpeg(64, 64), jpeg(*size)
    serve = "-m", "acclimate", "serve", model, "--port", 0, "--state", store
    with started(*serve) as server, ThreadPoolExecutor(uploads) as pool:

        def ask():
            sleep(0.01)
            return 1000 * seconds(post, server.port, "small", small)

        idle, start = median(ask() for _ in range(50)), perf_counter()
        sent = [pool.submit(post, server.port, f"large-{n}", large) for n in range(uploads)]
        beside = [ask()]
        while not all(upload.done() for upload in sent):
            beside.append(ask())
        for upload in sent:
            upload.result()
        figures = {
            "MB an upload": len(large) / 1e6,
            "Seconds for all uploads": perf_counter() - start,
            "Peak MB": peak_bytes(server.pid) / 1e6,
            "Small request when idle, median ms": idle,
            "Beside the uploads, median ms": median(beside),
        }
    print_table(["Figure", "Measured"], figures.items())
    goal = round(max(20 * idle, 250))
    print_targets([Target("Slowest small request beside the uploads, ms", max(beside), goal, True)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    parser.add_argument("--dir", default=".", help="where the store goes; a real disk, not tmpfs")
    options = parser.parse_args()
    with TemporaryDirectory(prefix="serving-", dir=options.dir) as work:
        main(options.model, Path(work, "streams.db"), *((3, (640, 480)) if options.quick else ()))
