"""`acclimate predict`: a whole data set in, one row a sample out."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path

import numpy as np

from acclimate.data import Dataset, read_for
from acclimate.errors import SampleError, SettingError
from acclimate.files import replacing
from acclimate.messages import counted, listed
from acclimate.model import Model
from acclimate.runtime import records
from acclimate.runtime.batch import Batch, stream_id
from acclimate.runtime.batching import Indices, Schedule
from acclimate.runtime.engine import DAY
from acclimate.runtime.output import writer_for
from acclimate.runtime.results import Results
from acclimate.runtime.streams import Streams

log = logging.getLogger(__name__)

KEEP_JOBS = 30 * DAY


def predict_file(
    model: Model,
    source: Path,
    out: Path,
    state: str | None,
    job: str = "",
    expire: float | None = None,
    threads: int | None = None,
) -> int:
    """Write the answers to `out`, and return the number of unusable samples.

    With a store, each sample goes under an idempotency key made from the input and `job`. So a
    rerun replays what an earlier run committed, whether that one crashed or finished.
    """
    write = writer_for(out)
    for path, role in (source, "the input"), (state, "the store"):
        if path and _same_file(out, Path(path)):
            raise SettingError(f"--out {out} is {role}; choose another file")
    data = read_for(model.schema, source, labelled=False)
    for surprise in _surprises(model, source, data):
        log.warning("warning: %s", surprise)
    with (
        replacing(out) as draft,
        Streams(model, state, expire=expire, keep_keys=KEEP_JOBS, threads=threads) as streams,
    ):
        results = _answer(streams, data, state and f"{_input_digest(source, data)}/{job}")
        write(results.tables(), draft)
    log.info("Wrote %s to %s.", counted(len(data), "answer"), out)
    if results.errors:
        unusable = counted(len(results.errors), "unusable sample")
        log.warning("%s; see `error`. The first: %s", unusable, results.error(min(results.errors)))
    return len(results.errors)


def _surprises(model: Model, source: Path, data: Dataset) -> Iterator[str]:
    yield from model.preprocessor.surprises(data)
    if source.is_dir() and set(data.names) <= set(model.labels):
        [path] = data.take([0]).identity()["path"]
        if path.count("/") == 1:  # not an error, since streams and labels may both be numbered
            yield (
                f"the folders {listed(data.names.tolist(), 3)} are taken for streams, but are "
                "named like the model's labels; if they are one stream's, give the folder above"
            )


def _answer(streams: Streams, data: Dataset, job: str | None) -> Results:
    model, bad_ids = streams.model, _bad_ids(data.names)
    results, left = Results(data, model.labels), np.bincount(data.codes)
    earlier, replayed = np.full(len(data.names), np.inf), []  # each stream's count before the job

    def answer(rows: Indices) -> None:
        codes = data.codes[rows]
        x, errors = model.preprocessor.batch(data, rows)
        for i in np.flatnonzero(np.isin(codes, list(bad_ids))).tolist():
            errors.setdefault(i, bad_ids[codes[i]])
        # The content is in the key because an image can change while the table or folder does not.
        keys = {
            i: f"{job}/{row}/{records.fingerprint(x[i]).hex()}"
            for i, row in enumerate(rows.tolist() if job else ())
        }
        answers = streams.engine.answer(
            Batch(data.names[codes], x, errors, keys, np.ones(len(rows), bool))
        )
        results.add(rows, answers)
        replayed.append(answers.replayed)
        np.minimum.at(earlier, codes[answers.seen > 0], answers.seen[answers.seen > 0] - 1)
        if not job:  # nothing outlives the run, so a finished stream need not take up memory
            np.subtract.at(left, codes, 1)
            for stream in set(data.names[codes[left[codes] == 0]]):
                streams.store.delete(stream)

    Schedule(data.codes, data.times).run(model, streams.threads, answer)
    if sum(replayed):
        log.info(
            "An earlier run on this input counted %s of its samples; they keep their answers and "
            "do not count twice. To count the input again, name a new run with --job.",
            f"{sum(replayed):,}",
        )
    held = earlier[np.isfinite(earlier) & (earlier > 0)]
    if len(held) and (added := len(data) - len(results.errors) - sum(replayed)) > 0:
        log.info(
            "Continued %s that already held %s, and counted %s more in all. A row that was also "
            "in an earlier input counts again.",
            *(counted(len(held), "stream"), counted(int(held.sum()), "sample"), f"{added:,}"),
        )
    return results


def _bad_ids(streams: Iterable[str]) -> dict[int, str]:
    bad = {}
    for slot, stream in enumerate(streams):
        try:
            stream_id(stream)
        except SampleError as error:
            bad[slot] = str(error)
    return bad


def _input_digest(source: Path, data: Dataset) -> str:
    """Names a file by its bytes, and a folder by the paths of its images."""
    if source.is_dir():
        return sha256(ascii(data.identity()["path"]).encode()).hexdigest()
    with source.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _same_file(a: Path, b: Path) -> bool:
    with suppress(OSError):
        return a.samefile(b)
    return a.resolve() == b.resolve()
