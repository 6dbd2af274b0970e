"""The paper's experiments: its data sets, its baselines and later rivals, and its tables."""

from acclimate.bench.datasets import BENCHMARKS, Benchmark, Splits
from acclimate.bench.methods import BALANCED, EPISODIC, METHODS, SHUFFLED, Erm, Method, Rival
from acclimate.bench.results import Result
from acclimate.bench.runner import run

__all__ = [
    "BALANCED",
    "BENCHMARKS",
    "EPISODIC",
    "METHODS",
    "SHUFFLED",
    "Benchmark",
    "Erm",
    "Method",
    "Result",
    "Rival",
    "Splits",
    "run",
]
