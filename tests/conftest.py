import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import acclimate

# Tiny networks gain nothing from threads, and test workers would fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def make_images(streams=6, samples=40, seed=0):
    """A bar along one of three edges, under each stream's own brightness."""
    rng = np.random.default_rng(seed)
    stream = np.repeat(np.arange(streams), samples)
    label = rng.integers(3, size=len(stream))
    x = (
        rng.integers(40, size=(len(stream), 16, 16))
        + rng.integers(60, size=streams)[stream, None, None]
    )
    x[label == 0, 2:5] += 140
    x[label == 1, :, 2:5] += 140
    x[label == 2, 11:14] += 140
    return {
        "x": x.astype(np.uint8),
        "label": np.array(["top", "left", "bottom"])[label],
        "stream": np.char.add("s", stream.astype(str)),
    }


def make_table(streams=8, samples=60, shift=2.0, seed=0):
    """Two classes apart in `a`, to which each stream adds its own offset."""
    rng = np.random.default_rng(seed)
    stream = np.repeat(np.arange(streams), samples)
    label = rng.integers(2, size=len(stream))
    offset = shift * rng.standard_normal(streams)[stream]
    return pd.DataFrame(
        {
            "stream": np.char.add("s", stream.astype(str)),
            "label": np.array(["no", "yes"])[label],
            "a": (2 * label + offset + 0.5 * rng.standard_normal(len(stream))).round(4),
            "b": rng.standard_normal(len(stream)).round(4),
            "colour": rng.choice(["red", "green", "blue"], len(stream)),
        }
    )


@pytest.fixture(scope="session")
def images():
    return make_images()


@pytest.fixture(scope="session")
def table():
    return make_table()


@pytest.fixture(scope="session", name="make_table")
def table_maker():
    return make_table


def saved(folders, data, method, steps):
    folder = folders.mktemp("model")
    acclimate.fit(data, method=method, steps=steps).save(folder)
    return folder


@pytest.fixture(scope="session")
def image_model(tmp_path_factory, images):
    return saved(tmp_path_factory, images, "uncertainty", 30)


@pytest.fixture(scope="session")
def static_image_model(tmp_path_factory, images):
    return saved(tmp_path_factory, images, "static", 30)


@pytest.fixture(scope="session")
def table_model(tmp_path_factory, table):
    return saved(tmp_path_factory, table, "uncertainty", 100)


@pytest.fixture(scope="session")
def cli():
    def run(*args, **options):
        command = [sys.executable, "-m", "acclimate", *map(str, args)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return run
