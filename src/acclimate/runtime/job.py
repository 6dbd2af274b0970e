"""`acclimate predict`: a whole data set in, one row a sample out."""

import logging
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from acclimate.data import Dataset, read_for
from acclimate.errors import SettingError
from acclimate.files import replacing
from acclimate.messages import counted, listed
from acclimate.model import Model
from acclimate.runtime.batch import CANNOT_LEARN, Batch
from acclimate.runtime.batching import Indices, Schedule
from acclimate.runtime.engine import DAY, Engine, check_lifetimes
from acclimate.runtime.history import History
from acclimate.runtime.inputs import among, label_codes, stream_codes
from acclimate.runtime.output import writer_for
from acclimate.runtime.results import Results
from acclimate.runtime.stores import open_store
from acclimate.runtime.tally import Tally

log = logging.getLogger(__name__)

KEEP_JOBS = 30 * DAY
KEPT_CLASSES = 32  # with more, a sample's receipt holds only what the output does


def predict_file(
    model: Model,
    source: Path,
    out: Path,
    state: str | None,
    job: str | None = None,
    expire: float | None = None,
    threads: int | None = None,
    *,
    probabilities: bool = False,
    learn: bool = False,
    **file_options: Any,
) -> int:
    """Write the answers to `out`, and return the number of unusable samples.

    With a store, each sample goes under an idempotency key made from the input and `job`. So a
    rerun replays what an earlier run committed, whether that one crashed or finished.
    """
    write = writer_for(out)
    check_lifetimes(expire, KEEP_JOBS)
    for path, role in (source, "the input"), (state, "the store"):
        if path and _same_file(out, Path(path)):
            raise SettingError(f"--out {out} is {role}; choose another file")
    for option, value in ("--job", job), ("--expire", expire):
        if value is not None and not state:
            raise SettingError(f"{option} needs --state: without it, no stream outlasts the run")
    if learn and not model.learns:
        raise SettingError(f"--learn: {CANNOT_LEARN}")
    data = read_for(model.schema, source, labelled=learn, strict=False, **file_options)
    for surprise in _surprises(model, source, data):
        log.warning("warning: %s", surprise)
    # The draft comes first, so that no stream changes if the output cannot be written.
    with replacing(out) as draft, closing(open_store(state)) as store:
        brief = len(model.labels) > KEPT_CLASSES and not probabilities
        engine = Engine(model, store, expire, KEEP_JOBS, threads, renew=True, brief=brief)
        history = History(store, model, job or "", source, data) if state else None
        results = Results(data, model.labels, probabilities)
        _answer(engine, data, history, results)
        write(results.tables(), draft)
    log.info("Wrote %s to %s.", counted(len(data), "answer"), out)
    if results.errors:
        unusable = counted(len(results.errors), "unusable sample")
        log.warning("%s; see `error`. The first: %s", unusable, results.error(min(results.errors)))
    return len(results.errors)


def _surprises(model: Model, source: Path, data: Dataset) -> Iterator[str]:
    yield from model.preprocessor.surprises(data)
    if source.is_dir() and set(data.names) <= set(model.labels):
        [path] = data.take([0]).identity().get("path", [""])
        if path.count("/") == 1:  # not an error, since streams and labels may both be numbered
            yield (
                f"the folders {listed(data.names.tolist(), 3)} are taken for streams, but are "
                "named like the model's labels; if they are one stream's, give the folder above"
            )


def _answer(engine: Engine, data: Dataset, history: History | None, results: Results) -> None:
    model, left = engine.model, np.bincount(data.codes)
    *_, bad_ids = stream_codes(data.names)
    labels, bad_labels = label_codes(model, data.labels)
    usable_ids = np.delete(data.names, list(bad_ids)).tolist()
    tally = Tally(engine, data.names, usable_ids if history else [])

    def answer(rows: Indices) -> None:
        codes, (x, errors) = data.codes[rows], model.preprocessor.batch(data, rows)
        batch = Batch(
            data.names[codes],
            x,
            among(bad_labels, rows) | among(bad_ids, codes) | errors,
            history.keys(rows, x) if history else {},
            np.ones(len(rows), bool),
            None if labels is None else labels[rows],
        )
        answers = engine.answer(batch)
        results.add(rows, answers)
        tally.add(codes, answers, history.counted(rows) if history else np.zeros(len(rows), bool))
        if not history:  # nothing outlives the run, so a finished stream need not take up memory
            np.subtract.at(left, codes, 1)
            for stream in set(data.names[codes[left[codes] == 0]]):
                engine.store.delete(stream)

    if history:
        history.save(KEEP_JOBS, finished=False)
    Schedule(data.codes, data.times).run(model, engine.threads, answer)
    if history:
        history.save(KEEP_JOBS, finished=True)
    tally.report(learn=labels is not None)


def _same_file(a: Path, b: Path) -> bool:
    with suppress(OSError):
        return a.samefile(b)
    return a.resolve() == b.resolve()
