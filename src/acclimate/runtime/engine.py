"""Answering samples, and committing what they did to their streams."""

from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.dataset import factorize
from acclimate.data.dates import DAY
from acclimate.errors import SampleError, SettingError
from acclimate.model.model import Model
from acclimate.runtime import records
from acclimate.runtime.batch import Batch
from acclimate.runtime.batching import Indices, finite, step_streams
from acclimate.runtime.idempotency import KeyedRows
from acclimate.runtime.prediction import Prediction, Predictions
from acclimate.runtime.stores import Store

CENTURY = 36_500 * DAY

OVERFLOW = "the sample overflows the model: its answer is not finite"


def check_lifetimes(expire: float | None, keep_keys: float) -> None:
    for name, seconds in ("expire", None if expire == inf else expire), ("keep_keys", keep_keys):
        if seconds is not None and not (isinstance(seconds, Real) and 0 < seconds <= CENTURY):
            raise SettingError(f"{name} must be above 0 and at most {CENTURY} s, not {seconds!r}")


@dataclass
class Engine:
    """A model, the store of its streams, and the seconds for which streams and keys are kept."""

    model: Model
    store: Store
    expire: float | None  # `None` leaves each stream's own setting, and `inf` lifts it
    keep_keys: float
    threads: int | None = None  # for a backbone
    renew_streams: bool = False  # whether a repeated key puts off its stream's expiry
    renew_keys: bool = False  # and its own
    brief: bool = False  # whether a receipt keeps only the largest probability

    def __post_init__(self) -> None:
        self._name = records.STATE + self.model.id
        self._new = 0, np.zeros(self.model.state_size, np.float32)
        # A state has a lifetime of its own, so that a retired model's goes from a busy stream.
        self._lifetime = None if self.expire == inf else self.expire

    def answer(self, batch: Batch) -> Predictions:
        """Return once the store has committed every accepted sample and label."""
        answers = Predictions(self.model.labels, batch.streams)
        answers.errors |= batch.errors
        rows = np.delete(np.arange(len(answers)), list(batch.errors))
        if len(rows):
            self._commit(batch, self.model.embed(batch.x, self.threads), rows, answers)
        return answers

    def answer_one(
        self, stream: str, sample: NDArray[Any], adapt: bool, label: int = -1
    ) -> Prediction:
        """`answer` for one prepared sample with no key. End to end, it takes half the time."""
        model, key = self.model, (stream, self._name)
        x = model.embed(sample[None], self.threads)
        taught = () if label < 0 else (np.array([label], np.int64), np.array([adapt], np.float32))
        while True:
            [held] = self.store.get([key])
            seen, state = records.unpack_state(held) if held else self._new
            probabilities, weight, state = model.step(state[None], x, *taught)
            if not finite(probabilities, weight, state):
                raise SampleError(OVERFLOW)
            seen += adapt
            change = key, held, records.pack_state(seen, state), self._lifetime
            if not (adapt or taught) or self.store.swap([change], self.expire):
                chances = probabilities.tolist()[0]
                return Prediction.of(stream, model.labels, chances, weight.item(), seen)

    def _commit(self, batch: Batch, x: NDArray[Any], rows: Indices, answers: Predictions) -> None:
        while not self._attempt(batch, x, rows, answers):
            if len(rows) > 1:  # in halves, or a long batch would lose every race to a quicker one
                first, rows = np.array_split(rows, 2)
                self._commit(batch, x, first, answers)

    def _attempt(self, batch: Batch, x: NDArray[Any], rows: Indices, answers: Predictions) -> bool:
        """Read, step and swap some rows as one transaction. False if they must be done again."""
        part, adapt = Predictions(self.model.labels, answers.streams[rows]), batch.adapt[rows]
        labels = np.full(len(rows), -1, np.int64) if batch.labels is None else batch.labels[rows]
        keyed = KeyedRows(self.model.id, batch, rows, part)
        if len(set(keyed.keys.values())) < len(keyed.keys):
            return False  # a retry beside its original: halving parts them, and then it replays
        streams, codes = factorize(part.streams)
        keys = [(stream, self._name) for stream in streams]
        held = self.store.get([*keys, *keyed.keys.values()])
        unpacked = [records.unpack_state(r) if r else self._new for r in held[: len(keys)]]
        seen, states = map(np.array, zip(*unpacked, strict=True))

        new = np.delete(np.arange(len(rows)), keyed.check(held[len(keys) :], adapt, labels))
        part.probabilities[new], part.weights[new], part.seen[new] = step_streams(
            self.model, states, seen, codes[new], x[rows[new]], adapt[new], labels[new]
        )
        overflowed = np.isnan(part.weights[new])
        part.errors |= dict.fromkeys(new[overflowed].tolist(), OVERFLOW)
        good = new[~overflowed]
        part.learned = int(np.count_nonzero(labels[good] >= 0))

        changes = keyed.settle(labels, self.keep_keys, self.renew_keys, self.brief)
        changed = set(codes[good[adapt[good] | (labels[good] >= 0)]].tolist())
        for s in changed | set(codes[part.replays].tolist() if self.renew_streams else ()):
            state = records.pack_state(seen.item(s), states[s]) if s in changed else held[s]
            changes += [(keys[s], held[s], state, self._lifetime)] if state else []
        if changes and not self.store.swap(changes, self.expire):
            return False
        answers.place(rows, part)
        return True
