"""Prometheus metrics. No label holds a stream id, so their number stays fixed."""

import asyncio
from collections import OrderedDict
from contextlib import suppress
from itertools import islice

import numpy as np
from msgspec import UNSET
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from acclimate.errors import StoreError
from acclimate.model.health import ALERT_KINDS, count_alerts
from acclimate.runtime import Predictions, Streams, records

WATCHED = 10_000  # streams: the latest that this server has answered
SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
SIZES = tuple(2**power for power in range(11))
WEIGHTS = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1)


class Metrics:
    def __init__(self, streams: Streams) -> None:
        self._store, self._model = streams.store, (model := streams.model)
        self._recent: OrderedDict[str, None] = OrderedDict()  # the latest stream last
        self._counting: asyncio.Task[None] | None = None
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
        self._labels = Counter("acclimate_labels", "Labels learned.", registry=registry)
        self._watched = Gauge(
            "acclimate_watched_streams", "Recent streams checked for alerts.", registry=registry
        )
        self._alerts = Gauge(
            "acclimate_alerts", "Those of them that have an alert.", ["kind"], registry=registry
        )

    def count_batch(self, answers: Predictions) -> None:
        self._batch.observe(len(answers))
        self._unusable.inc(len(answers.errors))
        self._replayed.inc(answers.replayed)
        self._labels.inc(answers.learned)
        for position, weight in enumerate(answers.weights.tolist()):
            if position not in answers.errors:
                self._weight.observe(weight)
                self._recent.pop(stream := answers.streams[position], None)
                self._recent[stream] = None
        while len(self._recent) > WATCHED:
            self._recent.popitem(last=False)

    async def count_alerts(self) -> None:
        """Done for a scrape, so requests do not pay. If the store is slow, the last counts stay."""
        if self._model.manifest.health is UNSET:
            return
        if self._counting is None or self._counting.done():
            self._counting = asyncio.create_task(asyncio.to_thread(self._read_alerts))
        await asyncio.wait([self._counting], timeout=1)

    def _read_alerts(self) -> None:
        states = (
            state for _, state in records.states(self._store, self._model, list(self._recent))
        )
        counts, watched = dict.fromkeys(ALERT_KINDS, 0), 0
        with suppress(StoreError):  # `/healthz` and the refusals tell of that
            while page := list(islice(states, 1000)):
                watched += len(page)
                for kind, count in count_alerts(self._model.manifest, np.array(page)).items():
                    counts[kind] += count
            self._watched.set(watched)
            for kind, count in counts.items():
                self._alerts.labels(kind).set(count)
