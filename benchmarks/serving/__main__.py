"""Measure `acclimate serve` against a plain FastAPI server and an empty endpoint, in one run.

    python -m benchmarks.serving MODEL [--quick] [--dir FOLDER]

MODEL takes images or arrays. Needs Linux, and 2 kB of disk for each of a million streams. The
servers take turns in short rounds, so that a change in the machine's load falls on all alike.
"""

import argparse
import json
import os
import sqlite3
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import numpy as np

import acclimate
from benchmarks.measuring import peak_bytes
from benchmarks.reporting import print_table
from benchmarks.serving import CONNECTIONS, load, started

QUICK = 100, 1000, 1, 0.5
RIVALS = Path(__file__).with_name("rivals.py")


@dataclass
class Measured:
    pid: int
    port: int
    ready: float
    latencies: list = field(default_factory=list)
    seconds: float = 0
    cpu: float = 0

    def measure(self, bodies, streams, seconds, **options):
        before = self.cpu_so_far()
        self.latencies += load(self.port, bodies, streams, seconds, CONNECTIONS, **options)
        self.seconds += seconds
        self.cpu += self.cpu_so_far() - before

    def cpu_so_far(self):
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def figures(self):
        median, p99 = 1000 * np.percentile(self.latencies, [50, 99])
        return {
            "Requests/s": len(self.latencies) / self.seconds,
            "Median ms": median,
            "p99 ms": p99,
            "CPU µs a request": 1e6 * self.cpu / len(self.latencies),
            "Peak MB": peak_bytes(self.pid) / 1e6,
        }


def filled(path, model, sample, count):
    """A store of `count` streams, copied in SQL from one real one."""
    with acclimate.Streams(model, path) as streams:
        streams.predict("user-0000000", sample)
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(f"""
            PRAGMA journal_mode = OFF;
            WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < {count - 1})
            INSERT INTO entries SELECT printf('user-%07d', i), name, value, NULL
            FROM n, (SELECT name, value FROM entries LIMIT 1)""")
    return path


def cache(path):
    """Put a store in the page cache, as long use would. Some virtual machines drop idle pages."""
    with path.open("rb") as file:
        while file.read(1 << 24):
            pass


def make_samples(model):
    shape, random = model.preprocessor.shape, np.random.default_rng(0)
    if np.dtype(model.preprocessor.dtype) != np.uint8:
        return random.normal(size=(64, *shape)).round(4)
    images = np.moveaxis(random.integers(0, 256, (64, *shape), np.uint8), 1, -1)
    return images.squeeze(-1) if shape[0] == 1 else images


def main(folder, work, few=10_000, many=1_000_000, rounds=4, seconds=3.5):
    model = acclimate.load(folder)
    samples = make_samples(model)
    bodies = [json.dumps({"x": x.tolist()}).encode() for x in samples]

    def ours(name, count):
        state = filled(work / name, model, samples[0], count)
        return "-m", "acclimate", "serve", folder, "--port", 0, "--state", state

    plans = {
        "Empty FastAPI endpoint": ((RIVALS, "empty"), few, {}),
        "Plain FastAPI server": ((RIVALS, "plain", folder, work / "plain.db"), few, {}),
        f"Acclimate, {few:,} streams": (ours("few.db", few), few, {}),
        f"Acclimate, {many:,} streams": (ours("many.db", many), many, {}),
        f"Acclimate, {few:,} streams, idempotency keys": (
            ours("keys.db", few),
            few,
            {"keyed": True},
        ),
    }
    if model.learns:
        learn = {"route": f"learn?label={quote(model.labels[0])}"}
        plans[f"Acclimate, {few:,} streams, labels"] = ours("labels.db", few), few, learn
    stream_bytes = (work / "many.db").stat().st_size / many
    with ExitStack() as stack:
        servers = [Measured(*stack.enter_context(started(*plan[0]))) for plan in plans.values()]
        for _ in range(rounds):
            cache(work / "many.db")
            for server, (_, streams, options) in zip(servers, plans.values(), strict=True):
                load(server.port, bodies, streams, seconds / 10, CONNECTIONS, **options)  # warms up
                server.measure(bodies, streams, seconds, **options)
        figures = [server.figures() for server in servers]
    with closing(sqlite3.connect(work / "keys.db")) as db:
        [(keys,)] = db.execute("SELECT count(*) FROM entries WHERE expires IS NOT NULL")
    key_bytes = ((work / "keys.db").stat().st_size - (work / "few.db").stat().st_size) / keys

    cells = [[f"{v:,.0f}" if v >= 100 else f"{v:.1f}" for v in row.values()] for row in figures]
    print_table(["Server", *figures[0]], [[n, *row] for n, row in zip(plans, cells, strict=True)])
    empty, plain, small, large, _, *labels = (row["Requests/s"] for row in figures)
    targets = [
        ("Rate over the plain server's", small / plain, "at least 3"),
        ("Rate over the empty endpoint's", small / empty, "at least 0.25"),
        ("p99 over the median", figures[2]["p99 ms"] / figures[2]["Median ms"], "under 4"),
        (f"Rate with {many:,} streams over that with {few:,}", large / small, "at least 0.8"),
        (f"Peak MB with {many:,} streams", figures[3]["Peak MB"], "under 500"),
        (f"Seconds until ready, with {many:,} streams", servers[3].ready, "under 2"),
        *(("A label's time over a prediction's", small / rate, "at most 1.5") for rate in labels),
        ("SQLite kB a stream", stream_bytes / 1000, ""),
        ("SQLite kB an idempotency key", key_bytes / 1000, ""),
    ]
    print_table(["Figure", "Measured", "Target"], [[n, f"{v:.3g}", t] for n, v, t in targets])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    parser.add_argument("--dir", default=".", help="where the stores go; a real disk, not tmpfs")
    options = parser.parse_args()
    with TemporaryDirectory(prefix="serving-", dir=options.dir) as work:
        main(options.model, Path(work), *(QUICK if options.quick else ()))
