"""`acclimate predict`: a whole data set in, one row a sample out."""

import logging
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data import Dataset, read_for
from acclimate.errors import SettingError
from acclimate.files import replacing
from acclimate.messages import counted, listed
from acclimate.model import Model
from acclimate.runtime import records
from acclimate.runtime.batch import CANNOT_LEARN
from acclimate.runtime.batching import Indices
from acclimate.runtime.engine import Engine, check_lifetimes
from acclimate.runtime.history import LIFETIME, History
from acclimate.runtime.inputs import Inputs
from acclimate.runtime.output import writer_for
from acclimate.runtime.prediction import Predictions
from acclimate.runtime.results import Results
from acclimate.runtime.stores import Store, open_store

log = logging.getLogger(__name__)

KEPT_CLASSES = 32  # with more, a sample's receipt holds only what the output does
CHECKED_STREAMS = 1000  # for a state of another model, which takes a query each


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
    check_lifetimes(expire, LIFETIME)
    state = None if state == ":memory:" else state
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
        engine = Engine(model, store, expire, LIFETIME, threads, renew_streams=True, brief=brief)
        inputs = Inputs(model, data, None, data.labels)
        results = Results(data, model.labels, probabilities)
        if state:
            history = History(store, model, job or "", source, data)
            _answer_and_keep(engine, inputs, results, history)
        else:
            _answer_and_forget(engine, inputs, results)
        write(results.tables(), draft)
    if learn:
        log.info("Learned %s.", counted(results.learned, "label"))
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


def _answer_and_forget(engine: Engine, inputs: Inputs, results: Results) -> None:
    """Nothing outlives the run, so a stream that has ended need not take up memory."""
    left = np.bincount(inputs.codes)

    def receive(rows: Indices, answers: Predictions) -> None:
        results.add(rows, answers)
        np.subtract.at(left, codes := inputs.codes[rows], 1)
        for stream in set(inputs.names[codes[left[codes] == 0]]):
            engine.store.delete(stream)

    inputs.answer(engine, None, receive)


def _answer_and_keep(engine: Engine, inputs: Inputs, results: Results, history: History) -> None:
    _warn_of_restarts(engine.store, engine.model, inputs.usable_names)
    history.save()
    inputs.answer(replace(engine, renew_keys=history.stale), history.keys, results.add)
    _say_what_counted(inputs, results, history.counted())
    history.finish()


def _warn_of_restarts(store: Store, model: Model, streams: list[str]) -> None:
    known = {stream for stream, _ in records.states(store, model, streams)}
    new = [stream for stream in streams if stream not in known]
    step = len(new) // CHECKED_STREAMS + 1
    others = (records.holdings(store, stream) for stream in new[::step])
    if restarted := [held.stream for held in others if held and held.contexts]:
        count = "about " * (step > 1) + counted(step * len(restarted), "stream")
        log.warning(
            "warning: %s restarted, since the stored state is from another model than %s: %s",
            *(count, model.id, listed(restarted, 3)),
        )


def _say_what_counted(inputs: Inputs, results: Results, earlier: NDArray[np.bool_]) -> None:
    """`earlier` marks the samples that a finished run had."""
    codes, good, replayed = inputs.codes, results.seen > 0, int(results.replays.sum())
    if revived := list(inputs.names[np.setdiff1d(codes[good & earlier], codes[results.replays])]):
        log.warning(
            "warning: revived %s from rows that an earlier run counted, and that have since "
            "been deleted, expired or changed: %s",
            *(counted(len(revived), "stream"), listed(revived, 3)),
        )
    if replayed:
        log.info(
            "An earlier run counted %s of these samples; they keep their answers and do not "
            "count twice. To count the input again, name a new run with --job.",
            f"{replayed:,}",
        )
    held = np.full(len(inputs.names), np.inf)  # by each stream, before its first sample
    np.minimum.at(held, codes[good], results.seen[good] - 1.0)
    held, added = held[np.isfinite(held) & (held > 0)], int(good.sum()) - replayed
    if len(held) and added:
        log.info(
            "Continued %s that already held %s, and counted %s more in all. A row of an "
            "earlier input counts again, unless this one starts with all of that one.",
            *(counted(len(held), "stream"), counted(int(held.sum()), "sample"), f"{added:,}"),
        )


def _same_file(a: Path, b: Path) -> bool:
    with suppress(OSError):
        return a.samefile(b)
    return a.resolve() == b.resolve()
