"""Counting a sample, and its label, once however often they are sent under one key."""

import numpy as np
from numpy.typing import NDArray

from acclimate.runtime import records
from acclimate.runtime.batch import Batch
from acclimate.runtime.batching import Indices
from acclimate.runtime.prediction import Predictions
from acclimate.runtime.records import Receipt
from acclimate.runtime.stores import Change, Key

REUSED = "this idempotency key was already used for a different sample or label of the stream"


class KeyedRows:
    """Those of a transaction's `rows` that have a key, by their position among its `answers`."""

    def __init__(self, model: str, batch: Batch, rows: Indices, answers: Predictions) -> None:
        self.keys: dict[int, Key] = {}
        self._answers = answers
        self._samples: dict[int, bytes] = {}
        self._earlier: dict[int, tuple[bytes, Receipt]] = {}
        for i, row in enumerate(rows.tolist() if batch.keys else ()):
            if row in batch.keys:
                name = records.receipt_name(model, batch.keys[row], batch.adapt.item(row))
                self.keys[i] = answers.streams[i], name
                self._samples[i] = records.fingerprint(batch.x[row])

    def check(
        self, held: list[bytes | None], adapt: NDArray[np.bool_], labels: NDArray[np.int64]
    ) -> list[int]:
        """The rows that need no step. One whose label alone is new no longer gets to `adapt`."""
        done = []
        for i, record in zip(self.keys, held, strict=True):
            if record:
                receipt = records.unpack_receipt(record, len(self._answers.labels))
                given = {labels.item(i), receipt.label} - {-1}
                if receipt.sample == self._samples[i] and len(given) < 2:
                    self._earlier[i], adapt[i] = (record, receipt), False
                    if given and receipt.label < 0:
                        continue
                else:
                    self._answers.errors[i] = REUSED
                labels[i] = -1
                done.append(i)
        return done

    def settle(
        self, labels: NDArray[np.int64], lifetime: float, renew: bool, brief: bool
    ) -> list[Change]:
        """Give repeated rows their first answers, and return the receipts to write."""
        answers = self._answers
        changes: list[Change] = []
        for i, key in self.keys.items():
            if i in answers.errors:
                continue
            record, receipt = self._earlier.get(i, (None, None))
            if receipt:
                answers.seen[i], answers.weights[i] = receipt.seen, receipt.weight
                answers.probabilities[i], answers.replays[i] = receipt.probabilities, True
            if not record or labels[i] >= 0:
                fields = answers.seen.item(i), answers.weights.item(i), self._samples[i]
                receipt = Receipt(*fields, labels.item(i), answers.probabilities[i])
                changes.append((key, record, records.pack_receipt(receipt, brief), lifetime))
            elif renew:
                changes.append((key, record, record, lifetime))
        return changes
