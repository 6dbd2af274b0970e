"""The paper's two data sets."""

from acclimate.bench.datasets.base import Benchmark, Splits
from acclimate.bench.datasets.femnist import FEMNIST
from acclimate.bench.datasets.mnist import ROTATED_MNIST

BENCHMARKS = {each.name: each for each in (ROTATED_MNIST, FEMNIST)}

__all__ = ["BENCHMARKS", "Benchmark", "Splits"]
