"""Counting a sample, and its label, once however often they are sent under one key."""

from hashlib import sha256
from struct import Struct as Layout
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from acclimate.runtime.batch import Batch
from acclimate.runtime.batching import Indices
from acclimate.runtime.prediction import Predictions
from acclimate.runtime.records import FLOAT, RECEIPT, unpack_header
from acclimate.runtime.stores import Change, Key

REUSED = "this idempotency key was already used for a different sample or label of the stream"

_FORMAT_1 = Layout("<IQf16s")  # format, samples seen, weight, fingerprint; then the probabilities
_FORMAT_2 = Layout("<IQf16sii")  # adds the label learned and the one class kept, or -1 for each
_NAN = np.array(np.nan, FLOAT).tobytes()


class Receipt(Struct, gc=False):
    """The answer that was given to the sample sent under a key."""

    seen: int
    weight: float
    sample: bytes  # its fingerprint
    label: int  # that was learned from it, or -1
    probabilities: bytes  # one for each class
    record: bytes  # all of that, as it is stored


class KeyedRows:
    """Those of a transaction's `rows` that have a key, by their position among its `answers`."""

    def __init__(self, model: str, batch: Batch, rows: Indices, answers: Predictions) -> None:
        self.keys: dict[int, Key] = {}
        self._answers = answers
        self._samples: dict[int, bytes] = {}
        self._earlier: dict[int, Receipt] = {}
        for i, row in enumerate(rows.tolist() if batch.keys else ()):
            if row in batch.keys:
                key = _digest(str(batch.keys[row]).encode(errors="backslashreplace")).hex()
                kind = "" if batch.adapt.item(row) else "learn/"  # apart from predictions' keys
                self.keys[i] = answers.streams[i], f"{RECEIPT}{model}/{kind}{key}"
                self._samples[i] = fingerprint(batch.x[row])

    def check(
        self, held: list[bytes | None], adapt: NDArray[np.bool_], labels: NDArray[np.int64]
    ) -> list[int]:
        """The rows that need no step. One whose label alone is new no longer gets to `adapt`."""
        done, classes = [], len(self._answers.labels)
        for i, record in zip(self.keys, held, strict=True):
            if record:
                receipt, label = _unpack(record, classes), labels.item(i)
                same_label = label in (-1, receipt.label)
                if receipt.sample != self._samples[i] or not (same_label or receipt.label < 0):
                    self._answers.errors[i] = REUSED
                else:
                    self._earlier[i] = receipt
                if same_label or i in self._answers.errors:
                    done.append(i)
        adapt[list(self._earlier)], labels[done] = False, -1
        return done

    def settle(
        self, labels: NDArray[np.int64], lifetime: float, renew: bool, brief: bool
    ) -> list[Change]:
        """Give repeated rows their first answers, and return the receipts to write."""
        if not self.keys:
            return []
        answers = self._answers
        repeats = {i: receipt for i, receipt in self._earlier.items() if i not in answers.errors}
        rows, receipts = np.fromiter(repeats, np.intp), repeats.values()
        values = np.frombuffer(b"".join(receipt.probabilities for receipt in receipts), FLOAT)
        answers.probabilities[rows] = values.reshape(-1, len(answers.labels))
        answers.seen[rows] = [receipt.seen for receipt in receipts]
        answers.weights[rows] = [receipt.weight for receipt in receipts]
        answers.replays[rows] = True

        changes: list[Change] = []
        for i, key in self.keys.items():
            old, label = repeats[i].record if i in repeats else None, labels.item(i)
            if old and label < 0:
                changes += [(key, old, old, lifetime)] if renew else ()
            elif i not in answers.errors:
                header = answers.seen.item(i), answers.weights.item(i), self._samples[i]
                changes.append(
                    (key, old, _pack(header, label, answers.probabilities[i], brief), lifetime)
                )
        return changes


def fingerprint(prepared: NDArray[Any]) -> bytes:
    return _digest(prepared.tobytes())


def _pack(
    header: tuple[int, float, bytes], label: int, probabilities: NDArray[np.float32], brief: bool
) -> bytes:
    """A brief receipt keeps only the largest probability. The others come back as NaN."""
    only = int(np.nanargmax(probabilities)) if brief else -1
    values = (probabilities[only] if brief else probabilities).astype(FLOAT).tobytes()
    if label == only == -1:
        return _FORMAT_1.pack(1, *header) + values
    return _FORMAT_2.pack(2, *header, label, only) + values


def _unpack(record: bytes, classes: int) -> Receipt:
    if record[0] == 1:
        _, seen, weight, sample = _FORMAT_1.unpack_from(record)
        return Receipt(seen, weight, sample, -1, record[_FORMAT_1.size :], record)
    _, seen, weight, sample, label, only = unpack_header(_FORMAT_2, record)
    values = record[_FORMAT_2.size :]
    if only >= 0:
        values = _NAN * only + values + _NAN * (classes - only - 1)
    return Receipt(seen, weight, sample, label, values, record)


def _digest(content: bytes) -> bytes:
    return sha256(content).digest()[:16]
