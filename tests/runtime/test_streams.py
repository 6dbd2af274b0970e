import os
import pickle
import signal
import struct
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from acclimate import DataError, SampleError, SettingError, StoreError, Streams, load, read
from acclimate.modalities import fit_preprocessor
from acclimate.runtime import batching, records
from tests.runtime.toys import (
    OVERFLOWING,
    assert_as_reference,
    image_toy,
    pictures,
    reference,
    toy,
    vector_toy,
    vectors,
)

MODEL = vector_toy()


@pytest.fixture
def streams(place):
    with Streams(MODEL, place) as streams:
        yield streams


def test_an_answer_names_the_likeliest_label_and_depends_on_the_past():
    streams, x = Streams(MODEL), vectors(1)[0]
    first, second = streams.predict("ana", x), streams.predict("ana", x)
    assert first.confidence == first.probabilities[first.prediction] == first.weight
    assert first.confidence == max(first.probabilities.values())
    assert (first.seen, second.seen, first.error) == (1, 2, None)
    assert abs(first.confidence - second.confidence) > 1e-3


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.lists(st.sampled_from("abcdefg"), max_size=30), max_size=4),
    st.integers(1, 4),
    st.integers(1, 20),
)
def test_any_split_into_calls_steps_and_batches_gives_the_same_answers(calls, width, rows):
    ids = ["a"] + [stream for call in calls for stream in call]
    x, streams = vectors(len(ids)), Streams(MODEL)
    answers = [streams.predict("a", x[0])]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batching, "WIDTH", width)
        patch.setattr(batching, "MAX_ROWS", rows)
        for call in calls:
            answers += streams.predict_many(call, x[len(answers) :][: len(call)])
    assert_as_reference(answers, MODEL, ids, x)


def test_input_sorted_by_stream_still_makes_wide_steps(monkeypatch):
    ids, widths, step = np.repeat(np.arange(2 * batching.WIDTH), 200), set(), MODEL.step
    monkeypatch.setattr(MODEL, "step", lambda state, x: widths.add(len(x)) or step(state, x))
    Streams(MODEL).predict_many(ids, vectors(len(ids)))
    assert widths == {batching.WIDTH}


@pytest.mark.parametrize("options", [{"backbone": True}, {"state_size": 0}])
def test_a_backbone_or_an_empty_state(options, place):
    model, x = image_toy(**options), pictures(40)
    with Streams(model, place) as streams:
        answers = [*streams.predict_many("a", x[:-1]), streams.predict("a", x[-1])]
    assert_as_reference(answers, model, ["a"] * 40, x)


def test_peek_answers_as_predict_would_and_stores_nothing(streams):
    x = vectors(2)
    assert streams.peek("a", x[0]).seen == 0
    assert list(streams.store.streams()) == []
    streams.predict("a", x[0])
    peeked = streams.peek("a", x[1])
    assert (peeked.seen, peeked.probabilities) == (1, streams.predict("a", x[1]).probabilities)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([np.nan] * 4, "NaN"),
        ([1.0] * 5, "shape"),
        ([1e300] * 4, "large"),
        (OVERFLOWING, "overflows"),
    ],
)
def test_an_unusable_sample_leaves_its_stream_untouched(bad, cause):
    streams, x = Streams(MODEL), list(vectors(4))
    with pytest.raises(SampleError, match=cause):
        streams.predict("a", bad)
    answers = streams.predict_many("a a b b a c".split(), [x[0], bad, x[1], x[2], x[3], bad])  # noqa: SIM905
    assert cause in answers[1].error
    assert (answers[1].prediction, answers[1].seen, set(answers.errors)) == (None, None, {1, 5})
    assert_as_reference([a for a in answers if not a.error], MODEL, list("abba"), x)
    assert sorted(streams.store.streams()) == ["a", "b"]


def test_ids_are_text_and_a_number_is_its_digits():
    streams, x = Streams(MODEL), vectors(1)[0]
    assert [streams.predict(s, x).seen for s in ("7", "007", 7, np.float64(7))] == [1, 1, 2, 3]
    for bad in "", None, float("nan"), "x" * 1025, "\ud800":
        with pytest.raises(SampleError, match="stream id"):
            streams.predict(bad, x)
    with pytest.raises(DataError, match="3 samples and 2 stream ids"):
        streams.predict_many(["a", "b"], vectors(3))


def test_a_key_counts_once_for_its_stream_and_its_sample(streams):
    x = vectors(3)
    first = streams.predict("a", x[0], key="k")
    streams.predict("a", x[1])
    assert streams.predict("a", x[0], key="k") == first
    with pytest.raises(SampleError, match="different sample"):
        streams.predict("a", x[2], key="k")
    twice = streams.predict_many(["b", "a", "b", "b"], x[[0, 2, 0, 1]], keys=["k", None, "k", "m"])
    assert [answer.seen for answer in twice] == [1, 3, 1, 2]
    assert [streams.predict("c", x[0], key="\udcff").seen for _ in range(2)] == [1, 1]


def test_keys_and_idle_streams_expire_when_told_to(place):
    x = vectors(1)[0]
    with Streams(MODEL, place, expire=0.05, keep_keys=0.05) as streams:
        streams.predict("a", x)
        streams.predict("b", x, key="k")
        time.sleep(0.1)
        assert list(streams.store.streams()) == []
        assert streams.predict("b", x + 1, key="k").seen == 1
    for expire in 0, "soon":
        with pytest.raises(SettingError, match="expire must be above 0"):
            Streams(MODEL, expire=expire)


def test_a_retrained_model_starts_afresh_and_a_rollback_finds_the_old_state(lasting):
    x = vectors(3)
    with Streams(MODEL, lasting) as old:
        answers = list(old.predict_many("a", x[:2], keys=["k", None]))
    with Streams(vector_toy(seed=1), lasting) as new:
        assert_as_reference([new.predict("a", x[0], key="k")], new.model, ["a"], x[:1])
    with Streams(MODEL, lasting) as old:
        assert_as_reference([*answers, old.predict("a", x[2])], MODEL, ["a"] * 3, x)
        assert sorted(c.seen for c in records.holdings(old.store, "a").contexts) == [1, 3]
        assert old.forget("a")
        assert old.store.entries("a") == {}


def test_threads_lose_no_sample(streams):
    x = vectors(1)[0]  # the same sample throughout, so that any order gives the same answers

    def send(n):
        return [streams.predict("a", x)] if n % 2 else streams.predict_many("a", [x] * 3)

    with ThreadPoolExecutor(4) as pool:
        answers = sorted(
            (a for sent in pool.map(send, range(40)) for a in sent), key=lambda a: a.seen
        )
    assert_as_reference(answers, MODEL, ["a"] * 80, [x] * 80)


@pytest.mark.parametrize("many", [False, True])
def test_a_delete_during_a_step_is_not_undone(streams, many, monkeypatch):
    x, step = vectors(3), MODEL.step
    streams.predict("a", x[0])

    def deleted_meanwhile(*inputs):
        monkeypatch.undo()
        streams.forget("a")
        return step(*inputs)

    monkeypatch.setattr(MODEL, "step", deleted_meanwhile)
    answers = streams.predict_many("a", x[1:]) if many else [streams.predict("a", s) for s in x[1:]]
    assert_as_reference(answers, MODEL, ["a", "a"], x[1:])


def test_the_stored_format_is_the_documented_one():
    streams, x = Streams(MODEL), vectors(1)
    answer = streams.predict("a", x[0], key="k")
    entries = streams.store.entries("a")
    state = entries.pop(f"state/{MODEL.id}")
    version, seen, _, *values = struct.unpack("<IQd6f", state)
    expected = MODEL.step(np.zeros((1, 6), np.float32), MODEL.prepare(x[0])[None])[2]
    assert (version, seen, values) == (1, 1, expected[0].tolist())
    receipt = entries.pop(f"receipt/{MODEL.id}/8254c329a92850f6d539dd376f4816ee")
    version, seen, weight, _, *chances = struct.unpack("<IQf16s3f", receipt)
    assert (version, seen, weight) == (1, 1, answer.weight)
    assert chances == reference(MODEL, ["a"], x)[0][0].tolist()

    streams.store.swap([(("a", f"state/{MODEL.id}"), state, b"\3" + state[1:], None)])
    with pytest.raises(StoreError, match="newer format 3"):
        streams.predict("a", x[0])


def test_keys_from_a_sorted_frame_stay_with_their_rows(table, table_model):
    rows = table.head(3).assign(stream=list("abc"), key=[7, 8, 9]).iloc[::-1]
    streams = Streams(load(table_model))
    for frame in rows, rows.reset_index(drop=True):
        assert list(streams.predict_many(frame.stream, frame, keys=frame.key).seen) == [1, 1, 1]


@pytest.mark.parametrize("threads", [1, 3])
def test_threads_give_the_same_answers(place, threads, monkeypatch):
    ids = np.random.default_rng(0).geometric(0.05, 600).astype(str).tolist()
    x, step, used, all_at_work = vectors(600), MODEL.step, set(), threading.Barrier(threads)

    def noted(*inputs):
        if threading.get_ident() not in used:
            used.add(threading.get_ident())
            all_at_work.wait(10)
        return step(*inputs)

    with Streams(MODEL, place, threads=threads) as streams, monkeypatch.context() as patch:
        patch.setattr(MODEL, "step", noted)
        answers = streams.predict_many(ids, x)
    assert len(used) == threads
    assert_as_reference(answers, MODEL, ids, x)


def test_a_failure_on_another_thread_reaches_the_caller(monkeypatch):
    def full(*_):
        raise StoreError("the disk is full")

    streams = Streams(MODEL, threads=2)
    monkeypatch.setattr(streams.store, "swap", full)
    with pytest.raises(StoreError, match="full"):
        streams.predict_many(np.arange(600) % 50, vectors(600))


def test_a_frame_or_an_array_is_answered_as_its_rows_are(table, table_model):
    frame = table.head(6).assign(a=[1.5, "warm", np.inf, None, "2", 1e300])
    frame.loc[3:, "colour"] = [None, "RED", "pink"]
    model, x = load(table_model), vectors(3)
    x[1, 2] = np.nan
    for own, whole, rows in [
        *((model, f, f.to_dict("records")) for f in (frame, frame.drop(columns="b"))),
        (MODEL, x, list(x)),
    ]:
        together, apart = (Streams(own).predict_many("a", each) for each in (whole, rows))
        np.testing.assert_array_equal(together.probabilities, apart.probabilities)
        assert together.errors.keys() == apart.errors.keys() != set()
        for row, cause in apart.errors.items():
            assert together.errors[row].startswith(cause)  # a table's may go on to name an option


class Recording(Sequence):
    """Frames behind one cursor, as in a video or an archive."""

    def __init__(self, frames):
        self.frames = frames

    def __len__(self):
        return len(self.frames)

    def __getitem__(self, index):
        self.cursor = index
        time.sleep(1e-4)
        return self.frames[self.cursor]


class SlowFile(BytesIO):
    def read(self, size=-1):
        time.sleep(1e-3)
        return super().read(size)


def test_threads_take_turns_at_a_sequence_that_reads_on_demand():
    ids, x = [str(k % 16) for k in range(256)], vectors(256)
    assert_as_reference(Streams(MODEL, threads=2).predict_many(ids, Recording(x)), MODEL, ids, x)


def test_a_generator_may_reuse_one_buffer():
    x = vectors(6)

    def frames():
        buffer = np.empty_like(x[0])
        for buffer[:] in x:
            yield buffer
        yield "not a sample"

    *good, bad = Streams(MODEL).predict_many("a", frames())
    assert_as_reference(good, MODEL, "a" * len(x), x)
    assert bad.error


def test_threads_take_turns_at_images_that_are_not_yet_loaded():
    model, ids, x = image_toy(), [str(k % 16) for k in range(256)], pictures(16)
    files = [SlowFile() for _ in x]
    for picture, file in zip(x, files, strict=True):
        Image.fromarray(picture).save(file, "PNG")
    images, chosen = list(map(Image.open, files)), np.arange(256) // 16
    answers = Streams(model, threads=2).predict_many(ids, [images[k] for k in chosen])
    assert_as_reference(answers, model, ids, x[chosen])


def test_ctrl_c_ends_every_thread_and_the_same_keys_finish_the_call(streams, monkeypatch):
    ids, x, keys = [str(k % 24) for k in range(600)], vectors(600), list(map(str, range(600)))
    streams.engine.threads, swap, calls = 3, streams.store.swap, []

    def interrupting(*changes):
        calls.append(mine := object())
        if calls[6:7] == [mine]:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.01)
        return swap(*changes)

    monkeypatch.setattr(batching, "MAX_ROWS", 16)
    monkeypatch.setattr(streams.store, "swap", interrupting)
    before = set(threading.enumerate())
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        streams.predict_many(ids, x, keys=keys)
    signal.signal(signal.SIGINT, handler)
    assert set(threading.enumerate()) <= before
    streams.engine.threads = 2
    answers = streams.predict_many(ids, x, keys=keys)
    assert 0 < answers.replayed < 600
    assert_as_reference(answers, MODEL, ids, x)


def test_predict_many_takes_columns_and_datasets_as_read_does():
    columns = {"n": [0.5, None, 2.5, 1.0], "c": ["a", "b", "a", "b"]}
    data = read({**columns, "stream": ["s"] * 4, "label": [0, 1] * 2, "t": [4, 3, 2, 1]}, time="t")
    model = toy(fit_preprocessor(data), data.schema)
    rows = [{"n": n, "c": c} for n, c in zip(*columns.values(), strict=True)]
    assert_as_reference(Streams(model).predict_many("s", columns), model, "ssss", rows)
    in_time = Streams(model).predict_many(data.streams, data)[::-1]
    assert_as_reference(in_time, model, "ssss", rows[::-1])
    assert_as_reference(
        Streams(MODEL).predict_many("s", {"x": vectors(3)}), MODEL, "sss", vectors(3)
    )
    assert "missing column 'c'" in Streams(model).predict_many("s", {"n": [1, 2]})[1].error
    for samples, why in ({"n": [1], "c": []}, "differ in length"), ("a.csv", "not a path"):
        with pytest.raises(DataError, match=why):
            Streams(model).predict_many("s", samples)


def test_predict_many_takes_windows_by_channel():
    x = vectors(6).reshape(3, 2, 4)
    log = {"stream": ["s"] * 12, "label": [0] * 12, "x": x[:, 0].ravel(), "y": x[:, 1].ravel()}
    data = read(log, window=4)
    model = toy(fit_preprocessor(data), data.schema)
    answers = Streams(model).predict_many("s", {"y": x[:, 1], "x": x[:, 0]})
    assert_as_reference(answers, model, "sss", x)

    data = read(log | {"t": np.arange(12)}, window=4, time="t")
    model, times = toy(fit_preprocessor(data), data.schema), np.arange(12).reshape(3, 4)[::-1]
    for column, counts in (times, [1, 2, 3]), (times[:, 0], [3, 2, 1]):
        answers = Streams(model).predict_many("s", {"y": x[:, 1], "x": x[:, 0], "t": column})
        assert answers.seen.tolist() == counts


def test_an_unusable_id_fails_only_its_own_sample():
    ids, x = ["a", "", None, np.nan, ["a"], "x" * 1025, "a"], vectors(7)
    answers = Streams(MODEL).predict_many(ids, x)
    assert all("stream id" in answer.error for answer in answers[1:6])
    assert_as_reference([answers[0], answers[6]], MODEL, "aa", x[[0, 6]])


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_columns_with_the_models_time_count_in_its_order(form):
    days = [f"2024-03-0{day}" for day in (4, 3, 2, 1)]
    columns = {"n": [0.5, -1.0, 2.5, 1.0], "day": days}
    data = read({**columns, "stream": ["s"] * 4, "label": [0, 1] * 2}, time="day")
    model, rows = toy(fit_preprocessor(data), data.schema), [{"n": n} for n in columns["n"]]
    answers = Streams(model).predict_many("s", form(columns))
    assert_as_reference(answers[::-1], model, "ssss", rows[::-1])
    answers = Streams(model).predict_many("s", form(columns | {"day": [*days[:3], None]}))
    assert (answers.seen.tolist(), "'day'" in answers[3].error) == ([3, 2, 1, 0], True)


def test_a_decomposed_accent_finds_the_exact_id_and_then_the_composed_one(streams):
    composed, decomposed = "Jos\u00e9", "Jose\u0301"
    streams.predict_many([composed, decomposed], vectors(2))
    for found in decomposed, composed:
        assert records.holdings(streams.store, decomposed).stream == found
        assert streams.forget(decomposed)
        assert found not in streams.store.streams()
    assert not streams.forget(decomposed)


def test_a_model_that_has_answered_can_be_pickled():
    model, x = image_toy(backbone=True), pictures(1)[0]
    answer, copy = Streams(model).predict("a", x), pickle.loads(pickle.dumps(model))
    assert (copy.id, Streams(copy).predict("a", x)) == (model.id, answer)


@pytest.mark.parametrize(("threads", "expected"), [(None, 5), (3, 3)])
def test_a_backbone_keeps_to_the_threads_allowed(monkeypatch, threads, expected):
    session, counts = onnxruntime.InferenceSession, []

    def opened(graph, options, **more):
        counts.append(options.intra_op_num_threads)
        return session(graph, options, **more)

    monkeypatch.setattr(onnxruntime, "InferenceSession", opened)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(5), raising=False)
    Streams(image_toy(backbone=True), threads=threads).predict_many("a", pictures(2))
    assert counts == [expected, 1]
