"""`acclimate predict`: a whole data set in, one row a sample out."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from acclimate.data import Dataset, read_for
from acclimate.data.dataset import Indices
from acclimate.errors import SampleError, SettingError
from acclimate.files import replacing
from acclimate.model import Model
from acclimate.runtime import records
from acclimate.runtime.batch import Batch, chunks, stream_id
from acclimate.runtime.keeper import DAY
from acclimate.runtime.output import writer_for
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
    for surprise in model.preprocessor.surprises(data):
        log.warning("warning: %s", surprise)
    with (
        replacing(out) as draft,
        Streams(model, state, expire=expire, keep_keys=KEEP_JOBS) as streams,
    ):
        draft.touch()  # find out before any stream changes that the output cannot be written
        draft.unlink()
        table = _answer(streams, data, state and f"{_input_digest(source, data)}/{job}")
        write(table, draft)
    unusable = len(table) - table["error"].null_count
    log.info("Wrote %s answers to %s.", f"{len(table):,}", out)
    if unusable:
        first = table["error"].drop_null()[0]
        log.warning("%s samples were unusable; see `error`. The first: %s", f"{unusable:,}", first)
    return unusable


def _answer(streams: Streams, data: Dataset, job: str | None) -> pa.Table:
    # Only what the output holds is kept for every row; probabilities live for one batch.
    size = len(data.streams)
    best, seen = np.zeros(size, np.int32), np.zeros(size, np.int64)
    confidence, weight = np.zeros((2, size), np.float32)
    errors = np.full(size, None, object)
    replayed = 0
    for rows, batch in _batches(streams.model, data, job):
        answers = streams.keeper.answer(batch)
        best[rows] = answers.probabilities.argmax(1)
        confidence[rows] = answers.probabilities.max(1)
        weight[rows], seen[rows] = answers.weights, answers.seen
        for i, error in answers.errors.items():
            errors[rows[i]] = f"{data.place(rows[i])}: {error}"
        replayed += answers.replayed
    if replayed:
        log.info(
            "An earlier run on this input counted %s of its samples; they keep their answers and "
            "do not count twice. To count the input again, name a new run with --job.",
            f"{replayed:,}",
        )
    unusable = seen == 0
    columns = {
        "stream": _texts(data.streams),
        "prediction": pa.array(streams.model.labels).take(pa.array(best, mask=unusable)),
        "confidence": pa.array(confidence, mask=unusable),
        "weight": pa.array(weight, mask=unusable),
        "seen": pa.array(seen, mask=unusable),
        "error": _texts(errors),
    }
    for name, values in data.identity().items():
        columns[name] = _texts(values)
    return pa.table(columns)


def _batches(model: Model, data: Dataset, job: str | None) -> Iterator[tuple[Indices, Batch]]:
    in_time = data.rows_by_stream()
    order = np.concatenate(list(in_time.values()))
    slots = np.repeat(np.arange(len(in_time)), list(map(len, in_time.values())))
    bad_ids = _bad_ids(in_time)
    for chunk in chunks(model, slots):
        rows = order[chunk]
        x, errors = model.preprocessor.batch(data, rows)
        for i in np.flatnonzero(np.isin(slots[chunk], list(bad_ids))).tolist():
            errors.setdefault(i, bad_ids[slots[chunk[i]]])
        # The content is in the key because an image can change while the table or folder does not.
        keys = {
            i: f"{job}/{row}/{records.fingerprint(x[i]).hex()}"
            for i, row in enumerate(rows.tolist() if job else ())
        }
        yield rows, Batch(data.streams[rows], x, errors, keys, np.ones(len(rows), bool))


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


def _texts(cells: Any) -> pa.Array:
    try:
        return pa.array(cells, pa.string())
    except UnicodeEncodeError:  # a file's name need not be Unicode
        return _texts([cell and cell.encode(errors="backslashreplace").decode() for cell in cells])


def _same_file(a: Path, b: Path) -> bool:
    with suppress(OSError):
        return a.samefile(b)
    return a.resolve() == b.resolve()
