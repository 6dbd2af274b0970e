"""The inputs that `predict` has counted, so that a rerun, or a log that has grown, counts once.

A sample's idempotency key names the first input that held it. What is kept here holds no id.
"""

from collections.abc import Iterator
from hashlib import file_digest, sha256
from pathlib import Path
from time import time
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from acclimate.data import Dataset
from acclimate.data.dates import DAY
from acclimate.data.sources import TEXT
from acclimate.model import Model
from acclimate.runtime.batching import Indices
from acclimate.runtime.idempotency import fingerprint
from acclimate.runtime.stores import RESERVED, Store

KEEP_JOBS = 30 * DAY  # at least, from an input's last run
RENEW_AFTER = 7 * DAY  # writing every key anew would double the time of each rerun
LIFETIME = KEEP_JOBS + RENEW_AFTER


class InputRecord(msgspec.Struct):
    samples: int
    size: int  # in bytes, of what `_content` gives
    digest: str  # of those bytes
    prefix: str | None  # the name of the longest earlier input that it starts with
    renewed: float = 0  # a Unix time before which none of its keys was last written
    finished: bool = False


class History:
    """An input, and the earlier ones of the same model and job that it starts with."""

    def __init__(self, store: Store, model: Model, job: str, source: Path, data: Dataset) -> None:
        self._store, self._job = store, job
        self._folder = f"input/{model.id}/{sha256(ascii(job).encode()).hexdigest()[:32]}/"
        known = {
            name.removeprefix(self._folder): msgspec.json.decode(record, type=InputRecord)
            for name, record in store.entries(RESERVED).items()
            if name.startswith(self._folder)
        }
        order = np.argsort(data.last_rows(), kind="stable")  # a longer log adds only to its end
        digests = _digests(_content(model, source, data, order), {i.size for i in known.values()})
        size = max(digests)
        name = _name(source, data) or digests[size]
        prefixes = [n for n, each in known.items() if digests.get(each.size) == each.digest]
        longest = max(prefixes, key=lambda n: known[n].size, default=None)
        self._began = time()
        renewed = self._began if longest else 0  # release 0.2 kept keys, and no record of them
        last = known.pop(name, InputRecord(0, size, digests[size], longest, renewed))
        last.samples = max(last.samples, len(data))  # a log may have grown as it was being read

        self._inputs = {name: last}  # from this one back to the first
        while last.prefix in known:
            name, last = last.prefix, known.pop(last.prefix)
            self._inputs[name] = last
        self._names = list(self._inputs)[::-1]
        self._ends = np.array([self._inputs[name].samples for name in self._names[:-1]])
        self.stale = min(i.renewed for i in self._inputs.values()) < self._began - RENEW_AFTER
        order[: self._inputs[self._names[0]].samples].sort()  # the first input's, by their rows
        self._numbers = np.argsort(order)

    def keys(self, rows: Indices, x: NDArray[Any]) -> dict[int, str]:
        # The content is in the key because an image can change while the table or folder does not.
        numbers, starts = self._numbers[rows], [f"{name}/{self._job}" for name in self._names]
        inputs = np.searchsorted(self._ends, numbers, "right").tolist()
        parts = zip(inputs, numbers.tolist(), map(fingerprint, x), strict=True)
        keys = [f"{starts[k]}/{number}/{sample.hex()}" for k, number, sample in parts]
        return dict(enumerate(keys))

    def counted(self) -> NDArray[np.bool_]:
        """For each sample, whether a run that finished had it."""
        return self._numbers < max(i.samples * i.finished for i in self._inputs.values())

    def finish(self) -> None:
        """Note that every sample has its key, written anew if the keys were `stale`."""
        self._inputs[self._names[-1]].finished = True
        for each in self._inputs.values() if self.stale else ():
            each.renewed = self._began
        self.save()

    def save(self) -> None:
        keys = [(RESERVED, self._folder + name) for name in self._inputs]
        values = list(map(msgspec.json.encode, self._inputs.values()))
        while not self._store.swap(
            [(*each, LIFETIME) for each in zip(keys, self._store.get(keys), values, strict=True)]
        ):
            pass


def _name(source: Path, data: Dataset) -> str | None:
    """A file is named by its bytes, and a folder of images by their paths."""
    if source.is_dir():
        paths = data.identity().get("path")
        return sha256(ascii(paths).encode()).hexdigest() if paths else None
    with source.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _content(model: Model, source: Path, data: Dataset, order: Indices) -> Iterator[bytes]:
    """Bytes that only get longer as rows are added: a text file's own, or else its samples'."""
    if source.is_file() and source.suffix.lower() in TEXT:
        with source.open("rb") as file:
            yield from iter(lambda: file.read(1 << 20), b"")
    elif source.is_dir() and (paths := data.identity().get("path")):
        yield from (ascii(path).encode() for path in paths)
    else:
        for rows in np.split(order, range(256, len(order), 256)):
            x, _ = model.preprocessor.batch(data, rows)
            times = [None] * len(rows) if data.times is None else data.times[rows].tolist()
            for sample, *about in zip(x, data.names[data.codes[rows]], times, strict=True):
                yield ascii(about).encode() + sample.tobytes()


def _digests(blocks: Iterator[bytes], sizes: set[int]) -> dict[int, str]:
    """The digest of all the bytes and of the first so many, for each of `sizes` that they reach."""
    hashed, digests, done, wanted = sha256(), {}, 0, sorted(sizes, reverse=True)
    for block in blocks:
        rest = memoryview(block)
        while wanted and (cut := wanted[-1] - done) <= len(rest):
            hashed.update(rest[:cut])
            rest, done = rest[cut:], wanted.pop()
            digests[done] = hashed.hexdigest()
        hashed.update(rest)
        done += len(rest)
    return digests | {done: hashed.hexdigest()}
