"""Answering samples, and committing what they did to their streams."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.errors import SampleError, SettingError
from acclimate.model.model import Floats, Model
from acclimate.runtime import records
from acclimate.runtime.batch import Batch
from acclimate.runtime.batching import WIDTH, Indices, Schedule, factorize
from acclimate.runtime.prediction import Prediction, Predictions
from acclimate.runtime.stores import Change, Store

DAY = 86_400
CENTURY = 36_500 * DAY

OVERFLOW = "the sample overflows the model: its answer is not finite"
REUSED = "this idempotency key was already used for a different sample of the stream"


def check_lifetimes(expire: float | None, keep_keys: float) -> None:
    for name, seconds in ("expire", expire), ("keep_keys", keep_keys):
        if seconds is not None and not 0 < seconds <= CENTURY:
            raise SettingError(f"{name} must be above 0 and at most {CENTURY} s, not {seconds}")


@dataclass
class Engine:
    """A model, the store of its streams, and the seconds for which states and keys are kept."""

    model: Model
    store: Store
    expire: float | None
    keep_keys: float

    def __post_init__(self) -> None:
        self._name = records.state_name(self.model.id)
        self._new = 0, np.zeros(self.model.state_size, np.float32)

    def answer(self, batch: Batch) -> Predictions:
        """Return once the store has committed every accepted sample."""
        answers = Predictions(self.model.labels, batch.streams)
        answers.errors |= batch.errors
        rows = np.delete(np.arange(len(answers)), list(batch.errors))
        if len(rows):
            self._commit(batch, self.model.embed(batch.x), rows, answers)
        return answers

    def answer_one(self, stream: str, sample: NDArray[Any], adapt: bool) -> Prediction:
        """`answer` for one prepared sample with no key. It takes half the time, end to end."""
        model, key = self.model, (stream, self._name)
        x = model.embed(sample[None])
        while True:
            [held] = self.store.get([key])
            seen, state = records.unpack_state(held) if held else self._new
            probabilities, weight, state = model.step(state[None], x)
            if not _finite(probabilities, weight, state):
                raise SampleError(OVERFLOW)
            seen += adapt
            if not adapt or self.store.swap(
                [(key, held, records.pack_state(seen, state), self.expire)]
            ):
                chances = probabilities.tolist()[0]
                return Prediction.of(stream, model.labels, chances, weight.item(), seen)

    def _commit(self, batch: Batch, x: NDArray[Any], rows: Indices, answers: Predictions) -> None:
        while not self._attempt(batch, x, rows, answers):
            if len(rows) > 1:  # in halves, or a long batch would lose every race to a quicker one
                first, rows = np.array_split(rows, 2)
                self._commit(batch, x, first, answers)

    def _attempt(self, batch: Batch, x: NDArray[Any], rows: Indices, answers: Predictions) -> bool:
        """Read, step and swap some rows as one transaction. False if they must be done again."""
        model, part = self.model, Predictions(self.model.labels, answers.streams[rows])
        streams, codes = factorize(part.streams)
        state_keys = [(stream, self._name) for stream in streams]
        receipt_keys = {
            i: (part.streams[i], records.receipt_name(model.id, batch.keys[row]))
            for i, row in enumerate(rows.tolist() if batch.keys else ())
            if row in batch.keys
        }
        if len(set(receipt_keys.values())) < len(receipt_keys):
            return False  # a retry beside its original: halving parts them, and then it replays
        held = self.store.get([*state_keys, *receipt_keys.values()])

        prints = {i: records.fingerprint(batch.x[rows[i]]) for i in receipt_keys}
        receipts = {i: r for i, r in zip(receipt_keys, held[len(streams) :], strict=True) if r}
        for i, receipt in receipts.items():
            count, weight, sample, chances = records.unpack_receipt(receipt)
            if sample == prints[i]:
                part.seen[i], part.weights[i], part.probabilities[i] = count, weight, chances
                part.replayed += 1
            else:
                part.errors[i] = REUSED

        unpacked = [records.unpack_state(r) if r else self._new for r in held[: len(streams)]]
        seen, states = map(np.array, zip(*unpacked, strict=True))
        before, new = seen.copy(), np.delete(np.arange(len(rows)), list(receipts))
        schedule = Schedule(codes[new])
        for chosen, widths in schedule.batches(schedule.streams, len(rows), WIDTH):
            own, group = new[chosen], codes[new[chosen[: widths[0]]]]
            adapt, state = batch.adapt[rows[own]], states[group]
            probabilities, weights, usable = _steps(model, state, x[rows[own]], adapt, widths)
            counts = np.zeros((len(widths), len(group)), np.int64)
            present = np.arange(len(group)) < widths[:, None]
            counts[present] = adapt & usable
            counts = seen[group] + counts.cumsum(0)
            states[group], seen[group], good = state, counts[-1], own[usable]
            part.probabilities[good], part.weights[good] = probabilities[usable], weights[usable]
            part.seen[good] = counts[present][usable]
            part.errors |= dict.fromkeys(own[~usable].tolist(), OVERFLOW)

        changes: list[Change] = [
            (state_keys[s], held[s], records.pack_state(seen.item(s), states[s]), self.expire)
            for s in np.flatnonzero(seen != before).tolist()
        ]
        for i, key in receipt_keys.items():
            if i not in receipts and i not in part.errors:
                fields = part.seen.item(i), part.weights.item(i), prints[i], part.probabilities[i]
                changes.append((key, None, records.pack_receipt(*fields), self.keep_keys))
        if changes and not self.store.swap(changes):
            return False
        answers.place(rows, part)
        return True


def _steps(
    model: Model, state: Floats, x: NDArray[Any], keep: NDArray[np.bool_], widths: Indices
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Probabilities, weights and whether they are finite. Such rows update `state` if `keep`."""
    outputs, usable, always = [], np.ones(len(x), bool), keep.all()
    for width, stop in zip(widths.tolist(), accumulate(widths.tolist()), strict=True):
        step = slice(stop - width, stop)
        *answer, new = model.step(state[:width], x[step])
        if always and _finite(*answer, new):
            state[:width] = new
        else:
            usable[step] = np.isfinite(np.column_stack([*answer, new])).all(1)
            np.copyto(state[:width], new, where=(usable[step] & keep[step])[:, None])
        outputs.append(answer)
    probabilities, weights = map(np.concatenate, zip(*outputs, strict=True))
    return probabilities, weights, usable


def _finite(*outputs: Floats) -> bool:
    # On arrays this small, searching the flags' bytes takes a tenth of the time of `.all()`.
    return 0 not in np.isfinite(np.concatenate(outputs, None)).tobytes()
