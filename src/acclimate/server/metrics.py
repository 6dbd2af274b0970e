"""Prometheus metrics. No label holds a stream id, so their number stays fixed."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from acclimate.model import Model
from acclimate.runtime import Predictions

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
SIZES = tuple(2**power for power in range(11))
WEIGHTS = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1)


class Metrics:
    def __init__(self, model: Model) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Info("acclimate_model", "The model served.", registry=registry).info({"id": model.id})
        self.latency = Histogram(
            "acclimate_request_seconds",
            "From the arrival of a request under /v1 to its reply.",
            buckets=SECONDS,
            registry=registry,
        )
        self.refusals = Counter(
            "acclimate_refusals", "Replies of 400 and above.", ["status"], registry=registry
        )
        self.queue = Gauge("acclimate_queue", "Requests not yet answered.", registry=registry)
        self._batch = Histogram(
            "acclimate_batch_size", "Samples a batch.", buckets=SIZES, registry=registry
        )
        self._weight = Histogram(
            "acclimate_weight", "The weights of samples.", buckets=WEIGHTS, registry=registry
        )
        self._unusable = Counter("acclimate_unusable", "Unusable samples.", registry=registry)
        self._replayed = Counter(
            "acclimate_replayed", "Samples answered by their idempotency key.", registry=registry
        )

    def count_batch(self, answers: Predictions) -> None:
        self._batch.observe(len(answers))
        self._unusable.inc(len(answers.errors))
        self._replayed.inc(answers.replayed)
        for position, weight in enumerate(answers.weights.tolist()):
            if position not in answers.errors:
                self._weight.observe(weight)
