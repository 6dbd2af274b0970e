import numpy as np

from acclimate.evaluation import Samples
from acclimate.training.relevance import relevance


def test_columns_that_tell_classes_or_streams_apart_outweigh_noise_and_constants():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(600, 8)).astype(np.float32), rng.integers(2, size=600)
    x[:, 0] += 2 * labels
    x[:, 1] += np.arange(600) % 6
    x[:, 2] = 0
    streams = {str(k): np.arange(k, 600, 6) for k in range(6)}
    factors = relevance(Samples(x, labels, streams, numeric=7))
    assert len(factors) == 7
    assert factors[:2].min() > 3 * factors[2:].max() > 0
