"""The least that an answer takes: a library's own parsing or decoding, and the ONNX step."""

import os
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import NamedTuple

import numpy as np
import onnxruntime
from PIL import Image
from pyarrow import csv

import acclimate
from benchmarks.measuring import seconds

BATCHES = (4, 16, 64, 256, 1024)
CORES = len(os.sched_getaffinity(0))


class Setting(NamedTuple):
    batch: int
    threads: int  # within one call
    loops: int  # side by side, each on streams of its own

    def __str__(self):
        return f"batch {self.batch}, threads {self.threads}, loops {self.loops}"


# The bare step may use the cores in any way that Acclimate could.
SHARES = sorted({(1, 1), (CORES, 1), (1, CORES)})
MANY_STREAMS = [Setting(batch, *share) for batch in BATCHES for share in SHARES]
ONE_STREAM = [Setting(1, threads, loops) for threads, loops in SHARES if loops == 1]


def reading(path, rounds):
    """The fewest seconds to parse a CSV file, load an .npz file or decode a folder of PNGs."""

    def decode(files):
        return [np.asarray(Image.open(file)) for file in files]

    def decode_all(threads):
        files = list(path.rglob("*.png"))
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(decode, (files[k::threads] for k in range(threads))))

    ways = {
        ".csv": [(csv.read_csv, path)],
        ".npz": [(lambda: dict(np.load(path)),)],
        ".folder": [(decode_all, 1), (decode_all, CORES)],
    }
    return min(seconds(*way) for way in ways[path.suffix] for _ in range(rounds))


def best(folder, samples, settings, duration):
    """The fastest setting and its seconds a sample, timed afresh so that luck does not count."""
    model = acclimate.load(folder)
    x = model.embed(np.array([model.prepare(sample) for sample in samples]))
    [graph] = folder.glob("step-*.onnx")

    def timed(setting, duration):
        batch = np.resize(x, (setting.batch, *x.shape[1:]))
        state = np.zeros((setting.batch, model.state_size), np.float32)
        return _seconds_a_sample(graph, state, batch, setting, duration)

    setting = min(settings, key=lambda each: timed(each, duration / 10))
    return setting, timed(setting, duration)


def _seconds_a_sample(graph, state, x, setting, duration):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # it would warn of each optional input
    options.intra_op_num_threads = setting.threads
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def loop(state):
        session.run(None, {"state": state, "x": x})  # the first call allocates
        answered, start = 0, perf_counter()
        while not answered or perf_counter() < start + duration:
            *_, state = session.run(None, {"state": state, "x": x})
            answered += len(x)
        return answered / (perf_counter() - start)

    with ThreadPoolExecutor(setting.loops) as pool:
        return 1 / sum(pool.map(loop, [state] * setting.loops))
