"""Answering a batch of samples, and committing what they did to their streams."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.dataset import Indices, factorize
from acclimate.errors import SettingError
from acclimate.model import Model
from acclimate.model.model import EMBED, EMBED_BATCH
from acclimate.runtime import records, waves
from acclimate.runtime.batch import Batch
from acclimate.runtime.prediction import Predictions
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

    def answer(self, batch: Batch) -> Predictions:
        """Return once the store has committed every accepted sample."""
        answers = Predictions(self.model.labels, batch.streams)
        answers.errors |= batch.errors
        rows = np.delete(np.arange(len(answers)), list(batch.errors))
        x = self._embed(batch.x) if len(rows) else batch.x
        pending = [rows] if len(rows) else []
        while pending:
            rows = pending.pop()
            part = self._attempt(batch, x, answers.streams[rows], rows)
            if part is not None:
                answers.place(rows, part)
            else:  # in halves, or a long batch would lose every race to a quicker writer
                pending += [half for half in reversed(np.array_split(rows, 2)) if len(half)]
        return answers

    def _embed(self, x: NDArray[Any]) -> NDArray[Any]:
        if EMBED not in self.model.parts:
            return x
        starts = range(0, len(x), EMBED_BATCH)
        return np.concatenate([self.model.embed(x[at : at + EMBED_BATCH]) for at in starts])

    def _attempt(
        self, batch: Batch, x: NDArray[Any], streams: NDArray[Any], rows: Indices
    ) -> Predictions | None:
        """Read, step and swap some rows as one transaction. `None` if they must be done again."""
        model = self.model
        names, slots = factorize(streams)
        state_keys = [(stream, records.state_name(model.id)) for stream in names]
        receipt_keys = {
            i: (streams[i], records.receipt_name(model.id, batch.keys[row]))
            for i, row in enumerate(rows.tolist() if batch.keys else ())
            if row in batch.keys
        }
        if len(set(receipt_keys.values())) < len(receipt_keys):
            return None  # a retry beside its original: halving parts them, and then it replays
        held = self.store.get([*state_keys, *receipt_keys.values()])

        answers = Predictions(model.labels, streams)
        prints = {i: records.fingerprint(batch.x[rows[i]]) for i in receipt_keys}
        receipts = {i: r for i, r in zip(receipt_keys, held[len(names) :], strict=True) if r}
        for i, receipt in receipts.items():
            count, weight, sample, chances = records.unpack_receipt(receipt)
            if sample == prints[i]:
                answers.seen[i], answers.weights[i] = count, weight
                answers.probabilities[i] = chances
                answers.replayed += 1
            else:
                answers.errors[i] = REUSED

        states = np.zeros((len(names), model.state_size), np.float32)
        seen = np.zeros(len(names), np.int64)
        for slot, record in enumerate(held[: len(names)]):
            if record:
                seen[slot], states[slot] = records.unpack_state(record)
        before = seen.copy()
        new = np.delete(np.arange(len(rows)), list(receipts))
        steps = waves.run(model, states, seen, slots[new], x[rows[new]], batch.adapt[rows[new]])
        good = new[steps.usable]
        answers.probabilities[good] = steps.probabilities[steps.usable]
        answers.weights[good] = steps.weights[steps.usable]
        answers.seen[good] = steps.seen[steps.usable]
        answers.errors |= dict.fromkeys(new[~steps.usable].tolist(), OVERFLOW)

        changes: list[Change] = [
            (state_keys[s], held[s], records.pack_state(seen.item(s), states[s]), self.expire)
            for s in np.flatnonzero(seen != before).tolist()
        ]
        for i, key in receipt_keys.items():
            if i not in receipts and i not in answers.errors:
                fields = answers.seen.item(i), answers.weights.item(i), prints[i]
                receipt = records.pack_receipt(*fields, answers.probabilities[i])
                changes.append((key, None, receipt, self.keep_keys))
        return answers if not changes or self.store.swap(changes) else None
