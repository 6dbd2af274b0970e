"""A model and the state of its streams."""

from collections.abc import Iterable
from os import PathLike
from threading import Lock
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from acclimate.data import Dataset
from acclimate.data.sources.arrays import from_series
from acclimate.errors import DataError, SampleError, SettingError
from acclimate.model import Model, load
from acclimate.runtime.batch import Batch, stream_id
from acclimate.runtime.batching import Indices, Schedule, factorize
from acclimate.runtime.engine import DAY, Engine, check_lifetimes
from acclimate.runtime.inputs import batches_of
from acclimate.runtime.prediction import Prediction, Predictions
from acclimate.runtime.stores import open_store


class Streams:
    """Classifies the samples of any number of streams, and adapts to each. Threads may share it.

    `state` is a SQLite file or a `redis://` URL; without it, streams last as long as this object.
    A stream with no sample for `expire` seconds starts afresh, and by default never does.
    Idempotency keys are remembered for `keep_keys` seconds. `predict_many` shares many streams out
    among up to `threads` threads; by default, one for each core, up to eight.
    """

    def __init__(
        self,
        model: Model | str | PathLike[str],
        state: str | PathLike[str] | None = None,
        *,
        expire: float | None = None,
        keep_keys: float = DAY,
        threads: int | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise SettingError(f"threads must be at least 1, not {threads}")
        check_lifetimes(expire, keep_keys)  # before a store is made
        self.threads = threads
        self.model = model = model if isinstance(model, Model) else load(model)
        self.engine = Engine(model, open_store(state), expire, keep_keys)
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
        if key is None:
            return self.engine.answer_one(stream_id(stream), self.model.prepare(sample), True)
        answer = self.predict_many([stream], [sample], keys=[key])[0]
        if answer.error:
            raise SampleError(answer.error)
        return answer

    def peek(self, stream: str, sample: Any) -> Prediction:
        """What `predict` would answer, without adapting. `seen` leaves this sample out."""
        return self.engine.answer_one(stream_id(stream), self.model.prepare(sample), False)

    def predict_many(
        self,
        streams: str | Iterable[str],
        samples: Iterable[Any] | Dataset,
        *,
        keys: Iterable[str | None] | None = None,
    ) -> Predictions:
        """As `predict` on each sample in turn, batched. One id stands for all the samples.

        An unusable sample gets an answer with an `error`, and does not stop the rest. A dict holds
        columns, as for `read`. A `Dataset` with times counts in their order.
        """
        count, prepare = batches_of(self.model, samples)
        times = samples.times if isinstance(samples, Dataset) else None
        ids = [streams] * count if isinstance(streams, str | int) else _listed(streams)
        keys = None if keys is None else _listed(keys)
        for name, given in ("stream ids", ids), ("keys", keys):
            if given is not None and len(given) != count:
                raise DataError(f"there are {count} samples and {len(given)} {name}")
        names, codes = _coded(ids)
        answers, placing = Predictions(self.model.labels, names[codes]), Lock()

        def answer(rows: Indices) -> None:
            own = enumerate(keys[row] for row in rows.tolist()) if keys else ()
            keyed = {i: key for i, key in own if key is not None}
            batch = Batch(answers.streams[rows], *prepare(rows), keyed, np.ones(len(rows), bool))
            part = self.engine.answer(batch)
            with placing:
                answers.place(rows, part)

        Schedule(codes, times).run(self.model, self.threads, answer)
        return answers

    def forget(self, stream: str) -> bool:
        """Remove all that the store holds on a stream, for every model. True if there was any."""
        return self.store.delete(stream_id(stream))

    def close(self) -> None:
        self.store.close()


def _listed(cells: Any) -> list[Any]:
    """As a list, since a Series indexes by label."""
    cells = from_series(cells) if hasattr(cells, "iloc") else cells
    return cells.tolist() if hasattr(cells, "tolist") else list(cells)


def _coded(ids: list[Any]) -> tuple[NDArray[Any], Indices]:
    """The streams that the ids name, and each id's index among them."""
    try:
        distinct, codes = factorize(ids)
    except TypeError:  # one has no hash, and `stream_id` will say what it is
        distinct, codes = ids, np.arange(len(ids))
    names, streams = factorize(map(stream_id, distinct))
    return np.array(names, object), streams[codes]
