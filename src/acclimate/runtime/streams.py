"""A model and the state of its streams."""

from collections.abc import Iterable
from math import inf
from os import PathLike
from typing import Any, Literal, Self

import numpy as np

from acclimate.data import Dataset
from acclimate.data.dates import DAY
from acclimate.errors import DataError, SampleError, SettingError
from acclimate.model import Model, load
from acclimate.model.health import Health
from acclimate.runtime import records
from acclimate.runtime.batch import Batch, label_index, stream_id
from acclimate.runtime.batching import Indices
from acclimate.runtime.engine import Engine, check_lifetimes
from acclimate.runtime.inputs import Inputs
from acclimate.runtime.prediction import Prediction, Predictions
from acclimate.runtime.stores import open_store


class Streams:
    """Classifies the samples of any number of streams, and adapts to each. Threads may share it.

    `state` is a SQLite file or a `redis://` URL; without it, streams last as long as this object.
    A stream with no sample or label for `expire` seconds is forgotten, and keeps that setting until
    it is given another, or "never". Idempotency keys are remembered for `keep_keys` seconds.
    `predict_many` and a backbone use up to `threads` threads; by default, one for each core.

    >>> import acclimate
    >>> x = np.random.default_rng(0).normal(size=(200, 4))
    >>> data = {"x": x, "label": x[:, 0] > 0, "stream": np.arange(200) % 5}
    >>> model = acclimate.fit(data, method="uncertainty", steps=5)
    >>> with acclimate.Streams(model, state="streams.db") as streams:
    ...     streams.predict("ana", x[0]).seen
    ...     [answer.seen for answer in streams.predict_many(["ana", "ben", "ana"], x[1:4])]
    ...     streams.forget("ana")
    1
    [2, 1, 3]
    True
    """

    def __init__(
        self,
        model: Model | str | PathLike[str],
        state: str | PathLike[str] | None = None,
        *,
        expire: float | Literal["never"] | None = None,
        keep_keys: float = DAY,
        threads: int | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise SettingError(f"threads must be at least 1, not {threads}")
        expire = inf if expire == "never" else expire
        check_lifetimes(expire, keep_keys)  # before a store is made
        self.model = model = model if isinstance(model, Model) else load(model)
        self.engine = Engine(model, open_store(state), expire, keep_keys, threads)
        self.store = self.engine.store

    def __repr__(self) -> str:
        return f"<Streams of model {self.model.id} in {self.store.place}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def predict(self, stream: str, sample: Any, *, key: str | None = None) -> Prediction:
        """Answer a sample and adapt its stream to it, or raise `SampleError` and change nothing.

        A call that repeats an idempotency `key` on the stream gets the first call's answer, and
        does not count again.
        """
        return self._one(stream, sample, key, adapt=True)

    def peek(self, stream: str, sample: Any) -> Prediction:
        """What `predict` would answer, without adapting. `seen` leaves this sample out."""
        return self._one(stream, sample, None, adapt=False)

    def learn(self, stream: str, sample: Any, label: Any, key: str | None = None) -> Prediction:
        """Teach a stream the true label of a sample, whether or not that was answered before.

        Returns what `peek` would have answered just before. `seen` does not change. A repeated
        `key` counts once, and is apart from the keys of `predict`.

        >>> import acclimate
        >>> x = np.random.default_rng(0).normal(size=(300, 2))
        >>> label = np.where(x[:, 0] > np.arange(300) % 6 / 3 - 1, "high", "low")
        >>> model = acclimate.fit({"x": x, "label": label, "stream": np.arange(300) % 6})
        >>> streams = acclimate.Streams(model)
        >>> before = streams.learn("ana", [0, 0], "low")
        >>> streams.peek("ana", [0, 0]).probabilities["low"] > before.probabilities["low"]
        True
        >>> answers = streams.predict_many("ben", [[3, 0], [-3, 0]], labels=["high", None])
        >>> streams.health("ben").accuracy
        1.0
        """
        return self._one(stream, sample, key, adapt=False, label=label_index(self.model, label))

    def predict_many(
        self,
        streams: str | Iterable[str],
        samples: Iterable[Any] | Dataset,
        *,
        keys: Iterable[str | None] | None = None,
        labels: Iterable[Any] | None = None,
    ) -> Predictions:
        """As `predict` on each sample in turn, batched. One id stands for all the samples.

        Each of the `labels` is learned after its own sample's answer; `None` is no label. An
        unusable sample, id or label gets an answer with an `error`, and does not stop the rest.
        A dict holds columns, as for `read`. Samples that have times count in their order.
        """
        inputs = Inputs(self.model, samples, streams, labels)
        given = [] if keys is None else inputs.one_each(keys, "keys")

        def keys_of(rows: Indices, _: object) -> dict[int, str]:
            return {i: given[row] for i, row in enumerate(rows.tolist()) if given[row] is not None}

        answers = Predictions(self.model.labels, inputs.names[inputs.codes])
        inputs.answer(self.engine, keys_of if given else None, answers.place)
        return answers

    def health(self, stream: str) -> Health:
        """A stream's recent `confidence`, its `accuracy` on the labels so far, and its `alerts`."""
        if health := records.health(self.store, self.model, stream_id(stream)):
            return health
        raise DataError(f"model {self.model.id} has had no sample of the stream {stream!r}")

    def forget(self, stream: str) -> bool:
        """Remove all that the store holds on a stream, for every model. True if there was any."""
        return records.forget(self.store, stream_id(stream))

    def close(self) -> None:
        self.store.close()

    def _one(
        self, stream: str, sample: Any, key: str | None, adapt: bool, label: int = -1
    ) -> Prediction:
        stream, x = stream_id(stream), self.model.prepare(sample)
        if key is None:
            return self.engine.answer_one(stream, x, adapt, label)
        batch = Batch([stream], x[None], {}, {0: key}, np.array([adapt]), np.array([label]))
        [answer] = self.engine.answer(batch)
        if answer.error:
            raise SampleError(answer.error)
        return answer
