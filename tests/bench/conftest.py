import numpy as np
import pytest

from acclimate.bench import Benchmark, Splits


def bars(sizes, seed):
    """A bar along one of three edges, under each stream's own brightness."""
    rng = np.random.default_rng(seed)
    stream = np.repeat(np.arange(len(sizes)), sizes)
    label = rng.integers(3, size=len(stream))
    x = rng.integers(40, size=(len(stream), 16, 16)) + 25 * stream[:, None, None]
    x[label == 0, 2:5] += 140
    x[label == 1, :, 2:5] += 140
    x[label == 2, 11:14] += 140
    return {"x": x.astype(np.uint8), "label": label, "stream": stream}


@pytest.fixture(scope="session")
def splits():
    return Splits(bars([150, 30, 20], 0), bars([12, 9], 1), bars([14, 11, 1], 2), "Made up.")


@pytest.fixture(scope="session")
def benchmark(splits):
    return Benchmark("bars", lambda _: splits, episodes=2, context_channels=1)
