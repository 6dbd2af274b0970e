"""`acclimate predict` and `acclimate streams`."""

import csv
import json
import re
import signal
import sqlite3
import subprocess
import sys
import time
import tracemalloc
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from PIL import Image
from typer.testing import CliRunner

import acclimate
from acclimate import DataError, Model, SettingError, StoreError, Streams
from acclimate.cli import app
from acclimate.modalities import fit_preprocessor
from acclimate.runtime import batching, history, results
from acclimate.runtime.job import predict_file
from acclimate.runtime.output import writer_for
from acclimate.runtime.stores import sqlite
from tests.runtime.toys import (
    ODD_IDS,
    OVERFLOWING,
    image_toy,
    pictures,
    reference,
    toy,
    vector_toy,
    vectors,
)

MODEL = vector_toy()
COLUMNS = ["stream", "prediction", "confidence", "weight", "seen", "error"]

KILLED_AFTER_TWO_COMMITS = """
import os, signal
from acclimate.cli import main
from acclimate.runtime import engine, batching
batching.MAX_ROWS, answer, calls = 16, engine.Engine.answer, []
def dying(*arguments):
    calls.append(answer(*arguments))
    return calls[-1] if len(calls) < 2 else os.kill(os.getpid(), signal.SIGKILL)
engine.Engine.answer = dying
main()
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MODEL.save("model")


def run(line, *more):
    result = CliRunner().invoke(app, [*line.split(), *more], catch_exceptions=False)
    return result.exit_code, result.stdout


def rows_of(name, separator=","):
    with open(name, newline="", encoding="utf-8") as file:  # noqa: PTH123
        return list(csv.DictReader(file, delimiter=separator))


def column(name, field, kind=str):
    return [kind(row[field]) for row in rows_of(name)]


def test_one_row_a_sample_in_input_order_in_each_format():
    ids, x = [*ODD_IDS, "-1"] * 3, vectors(39)
    np.savez("in.npz", x=x, stream=ids)
    for out in "out.parquet", "out.csv", "out.TSV":
        assert run(f"predict model in.npz --out {out}") == (0, "")
    probabilities, counts = reference(MODEL, ids, x)
    table = pq.read_table("out.parquet").to_pydict()
    assert list(table) == COLUMNS
    assert (table["stream"], table["seen"], set(table["error"])) == (ids, counts, {None})
    assert table["prediction"] == [MODEL.labels[k] for k in probabilities.argmax(1)]
    np.testing.assert_allclose(table["confidence"], probabilities.max(1), atol=1e-5)

    assert rows_of("out.csv") == rows_of("out.TSV", "\t")
    marked = {"=1+1": "'=1+1", "'=1+1": "''=1+1", "=yes": "'=yes"}
    for name in "stream", "prediction":
        assert column("out.csv", name) == [marked.get(text, text) for text in table[name]]
    assert column("out.csv", "confidence") == [f"{value:.6g}" for value in table["confidence"]]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.text("=+-@'\t\r\n ,\"1aé", min_size=1), min_size=1), st.floats(0, 1, width=32))
def test_text_comes_back_from_csv_and_is_never_a_formula(tmp_path_factory, texts, value):
    out = tmp_path_factory.getbasetemp() / "texts.csv"
    numbers = pa.array([value] * len(texts), pa.float32())
    writer_for(out)(iter([pa.table({"text": texts, "number": numbers})]), out)
    cells = column(out, "text")
    assert [cell.removeprefix("'") for cell in cells] == texts
    for cell in cells:
        assert not cell.lstrip().startswith(tuple("=+-@")) or cell[1:].isdigit()
    assert column(out, "number", float)[0] == pytest.approx(value, rel=5.1e-6, abs=1e-37)


def test_unusable_samples_get_an_error_and_exit_status_1():
    ids, x = ["a", "a", "a", "", "x" * 2000, "a"], vectors(6)
    x[1], x[2] = np.inf, OVERFLOWING
    np.savez("in.npz", x=x, stream=ids)
    assert run("predict model in.npz --out out.csv")[0] == 1
    rows = rows_of("out.csv")
    for row, cause in zip(rows[1:5], ["infinite", "overflows", "missing", "1024"], strict=True):
        assert row["error"].startswith("in.npz, row")
        assert cause in row["error"]
        assert row["prediction"] == row["confidence"] == row["weight"] == row["seen"] == ""
    expected = reference(MODEL, "aa", x[[0, 5]])[0][1].max()
    assert (rows[5]["seen"], float(rows[5]["confidence"])) == ("2", pytest.approx(expected, 1e-5))


@pytest.mark.parametrize("window", [None, 4])
def test_a_stream_is_taken_in_time_order(tmp_path, window):
    lines = [f"u,{t},{'ab'[t % 2]},{np.sin(t):.3f}" for t in reversed(range(13))]
    (tmp_path / "log.csv").write_text("\n".join(["stream,t,label,v", *lines]))
    data = acclimate.read("log.csv", time="t", window=window)
    toy(fit_preprocessor(data), data.schema).save("log-model")
    assert run("predict log-model log.csv --out out.csv")[0] == 0
    if window:
        times = zip(column("out.csv", "first_time"), column("out.csv", "last_time"), strict=True)
        assert list(times) == [("8", "11"), ("4", "7"), ("0", "3")]
        assert column("out.csv", "seen", int) == [3, 2, 1]
    else:
        assert column("out.csv", "time", int) == list(range(12, -1, -1))
        assert column("out.csv", "seen", int) == list(range(13, 0, -1))


def test_the_input_and_the_store_are_never_overwritten(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text('stream,x\na,"[1,2,3,4]"\n')
    (tmp_path / "link.csv").hardlink_to(source)
    for out, why in (
        ("in.csv", "input"),
        ("link.csv", "input"),
        ("s.csv", "store"),
        ("a.txt", "end"),
    ):
        with pytest.raises(SettingError, match=why):
            predict_file(MODEL, source, tmp_path / out, "s.csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "link.csv", "model"]


def test_a_rerun_after_a_kill_or_a_finish_counts_nothing_twice(tmp_path, lasting):
    ids, x = list("abc") * 20, vectors(60)
    x[7] = np.nan
    np.savez("in.npz", x=x, stream=ids)
    run("predict model in.npz --out unbroken.csv")
    line = f"predict model in.npz --out out.csv --state {lasting}"
    killed = subprocess.run([sys.executable, "-c", KILLED_AFTER_TWO_COMMITS, *line.split()])
    assert killed.returncode == -signal.SIGKILL
    assert not list(tmp_path.glob("*out.csv"))

    def counts():
        with Streams(MODEL, lasting) as streams:
            return [streams.peek(stream, x[0]).seen for stream in "abc"]

    assert sum(counts()) == 29
    for _ in range(2):
        run(line)
        assert (rows_of("out.csv"), counts()) == (rows_of("unbroken.csv"), [20, 19, 20])
    run(line, "--job", "again")
    assert counts() == [40, 38, 40]


def test_later_data_continues_a_stream_even_if_it_starts_alike():
    x = vectors(4)[[0, 1, 0, 2, 1]]
    for part in x[:2], x[2:]:
        np.savez("in.npz", x=part, stream=["a"] * len(part))
        run("predict model in.npz --out out.csv --state s.db")
    assert column("out.csv", "seen", int) == [3, 4, 5]
    expected = reference(MODEL, "aaaaa", x)[0][2:].max(1)
    np.testing.assert_allclose(column("out.csv", "confidence", float), expected, atol=1e-5)


def test_new_pictures_under_old_names_are_new_samples(tmp_path):
    image_toy().save("image-model")
    (tmp_path / "in/ana").mkdir(parents=True)
    for picture, seen in zip(pictures(2)[[0, 0, 1]], [1, 1, 2], strict=True):
        Image.fromarray(picture).save("in/ana/1.png")
        run("predict image-model in --out in/out.csv --state in/s.db")
        assert [(r["path"], int(r["seen"])) for r in rows_of("in/out.csv")] == [("ana/1.png", seen)]


def test_streams_are_listed_shown_and_deleted(lasting):
    with Streams(MODEL, lasting) as streams:
        streams.predict_many(ODD_IDS, vectors(len(ODD_IDS)))
        streams.predict("007", vectors(1)[0], key="k")
    state = f"--state {lasting}"
    shown = json.loads(run(f"streams show 007 {state}")[1])
    [context] = shown["contexts"]
    assert (context["model"], context["seen"], shown["idempotency_keys"]) == (MODEL.id, 2, 1)
    assert run(f"streams delete 007 {state}")[0] == 0
    with pytest.raises(SettingError, match="no stream '007'"):
        run(f"streams show 007 {state}")
    lines = run(f"streams list {state}")[1].splitlines()
    assert sorted(json.loads(s) if s[0] == '"' else s for s in lines) == sorted(ODD_IDS[1:])


def test_a_mistyped_store_is_not_made(tmp_path):
    with pytest.raises(StoreError, match="no store"):
        run("streams delete a --state typo.db")
    assert not (tmp_path / "typo.db").exists()
    with pytest.raises(StoreError, match="is a folder"):
        run("streams list --state model")


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_threads_and_blocks_keep_input_order_and_each_errors_row(monkeypatch, out):
    monkeypatch.setattr(results, "BLOCK_ROWS", 70)
    monkeypatch.setattr(batching, "MAX_ROWS", 50)
    ids, x = np.random.default_rng(0).geometric(0.05, 600).astype(str), vectors(600)
    x[[5, 400]] = np.nan
    np.savez("in.npz", x=x, stream=ids)
    assert run(f"predict model in.npz --out {out} --threads 3")[0] == 1
    table = pd.read_csv(out) if out == "out.csv" else pd.read_parquet(out)
    good = table.error.isna()
    assert [error.split(":")[0] for error in table.error[~good]] == [
        "in.npz, row 5",
        "in.npz, row 400",
    ]
    probabilities, counts = reference(MODEL, ids[good], x[good])
    assert list(table.seen[good]) == counts
    np.testing.assert_allclose(table.confidence[good], probabilities.max(1), atol=1e-5)


def test_a_long_file_costs_a_few_bytes_a_row(tmp_path):
    peaks = []
    for count in 40_000, 140_000:
        np.savez("in.npz", x=vectors(count), stream=(np.arange(count) % 500).astype(str))
        tracemalloc.start()
        predict_file(MODEL, tmp_path / "in.npz", tmp_path / "out.csv", None, threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 30 * 100_000


def test_a_bad_last_row_changes_no_stream(tmp_path):
    (tmp_path / "in.csv").write_text("stream,x\n" + 'a,"[1,2,3,4]"\n' * 300 + "a,b,c\n")
    with pytest.raises(DataError, match="row 302"):
        run("predict model in.csv --out out.csv --state s.db")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "model"]


def test_label_folders_taken_for_streams_are_named(tmp_path, caplog):
    image_toy().save("image-model")
    (tmp_path / "in/ana/no").mkdir(parents=True)
    Image.fromarray(pictures(1)[0]).save("in/ana/no/1.png")
    for folder, warned in ("in", False), ("in/ana", True):
        run(f"predict image-model {folder} --out out.csv")
        assert ("named like the model's labels" in caplog.text) == warned


def test_continuing_stored_streams_is_said_with_the_counts(caplog):
    def said(count):
        np.savez("in.npz", x=vectors(count, seed=count), stream=list("aabbbc")[:count])
        caplog.clear()
        run("predict model in.npz --out out.csv --state s.db")
        return caplog.text

    caplog.set_level("INFO", "acclimate")
    assert "Continued" not in said(4)
    assert "Continued 2 streams that already held 4 samples, and counted 6 more" in said(6)
    assert "Continued" not in said(6)  # a rerun adds nothing


def log_of(count, seed=0):
    """Two streams that take turns unevenly, so that their windows end out of order."""
    random = np.random.default_rng(seed)
    rows = {"stream": random.choice(list("aaab"), 200), "v": random.normal(size=200).round(3)}
    return pd.DataFrame(rows).assign(label=["x", "y"] * 100, note="n").head(count)


def saved_for(frame, **options):
    data = acclimate.read(frame, ignore="note", **options)
    toy(fit_preprocessor(data), data.schema).save("log-model")


def total_seen(state="s.db"):
    shown = [json.loads(run(f"streams show {s} --state {state}")[1]) for s in "ab"]
    return sum(context["seen"] for held in shown for context in held["contexts"])


@pytest.mark.parametrize("window", [None, 4])
@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz", "log.parquet"])
def test_a_log_that_has_grown_counts_only_its_new_rows(name, window):
    saved_for(log_of(200), window=window)
    for count in 50, 51, 83, 51, 200:
        frame = log_of(count)
        frame.to_parquet(name) if "parquet" in name else frame.to_csv(name, index=False)
        run(f"predict log-model {name} --out out.csv --state s.db")
        run(f"predict log-model {name} --out whole.csv")
        assert column("out.csv", "seen") == column("whole.csv", "seen")
    assert total_seen() == len(rows_of("out.csv"))


@pytest.mark.parametrize(
    ("later", "job"),
    [
        (log_of(30), "--job other"),
        (log_of(30).drop(index=19), ""),
        (log_of(30).assign(note="m"), ""),
        (log_of(10), ""),
    ],
)
def test_any_other_input_counts_whole(later, job):
    saved_for(log_of(200))
    for frame, more in (log_of(20), ""), (later, job):
        frame.to_csv("log.csv", index=False)
        run(f"predict log-model log.csv --out out.csv --state s.db {more}")
    assert total_seen() == 20 + len(later)


def test_a_growing_log_is_remembered_for_30_days_from_each_run(monkeypatch):
    def run_on(day, rows):
        for module in history, sqlite:
            monkeypatch.setattr(module, "time", lambda: 2e9 + day * 86_400)
        log_of(rows).to_csv("log.csv", index=False)
        run("predict log-model log.csv --out out.csv --state s.db")
        with closing(sqlite3.connect("s.db")) as db:
            query = "SELECT count(DISTINCT expires) FROM entries WHERE name LIKE 'receipt/%'"
            return total_seen(), db.execute(query).fetchone()[0]

    saved_for(log_of(200))
    assert run_on(0, 20) == (20, 1)
    assert run_on(6, 30) == (30, 2)  # so soon, the earlier keys are not written again
    assert run_on(36, 40) == (40, 1)
    assert run_on(66, 40) == (40, 1)
    assert run_on(104, 40)[0] == 80


def test_a_restart_under_a_new_model_and_a_revival_are_reported(caplog, lasting):
    def said(model):
        caplog.clear()
        run(f"predict {model} in.npz --out out.csv --state {lasting}")
        return caplog.text

    np.savez("in.npz", x=vectors(4), stream=["ana", "ben"] * 2)
    assert "warning" not in said("model") + said("model")
    run(f"streams delete ben --state {lasting}")
    vector_toy(seed=1).save("new")
    assert re.search(r"1 stream restarted.*: 'ana'$", said("new"), re.M)
    assert re.search(r"revived 1 stream .*: 'ben'$", said("model"), re.M)
    assert "warning" not in said("model")


def test_restarts_among_many_streams_are_estimated_from_some(caplog):
    np.savez("in.npz", x=vectors(2400), stream=np.arange(2400).astype(str))
    vector_toy(seed=1).save("new")
    for model in "model", "new":
        run(f"predict {model} in.npz --out out.csv --state s.db")
    assert caplog.text.count("restarted") == caplog.text.count("about 2,400 streams restarted") == 1


def test_expiry_takes_all_of_a_stream_and_stays_set_until_it_is_lifted(tmp_path):
    def predict(stream, seed, more=""):
        np.savez("in.npz", x=vectors(3, seed), stream=[stream] * 3)
        run(f"predict model in.npz --out out.csv --state s.db {more}")

    predict("lifted", 0, "--expire 1")
    predict("lifted", 0, "--expire never")
    predict("brief", 0)
    predict("brief", 1, "--expire 1")
    predict("brief", 2)
    time.sleep(1.05)
    assert run("streams list --state s.db")[1].split() == ["lifted"]
    assert json.loads(run("streams show lifted --state s.db")[1])["contexts"][0]["seen"] == 3
    assert b"brief" not in (tmp_path / "s.db").read_bytes()


@pytest.mark.parametrize(
    "option", ["--job a", "--job a --state :memory:", "--expire 5", "--expire never"]
)
def test_an_option_of_the_store_needs_a_store(option):
    with pytest.raises(SettingError, match=f"{option.split()[0]} needs --state"):
        run(f"predict model in.npz --out out.csv {option}")


def test_each_class_gets_a_column_whatever_its_name():
    model = Model(replace(MODEL.manifest, labels=("=1+1", 'a,"b\nc', "stream")), MODEL.parts)
    model.save("odd")
    x = vectors(3)
    x[1] = np.nan
    np.savez("in.npz", x=x, stream=["a"] * 3)
    for out, read in ("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet):
        run(f"predict odd in.npz --out {out} --probabilities")
        table = read(out).drop(columns=COLUMNS)
        assert list(table) == [f"p_{label}" for label in model.labels]
        assert table.loc[1].isna().all()
        np.testing.assert_allclose(table.drop(1), reference(model, "aa", x[::2])[0], atol=1e-5)


def test_many_classes_do_not_swell_the_store(tmp_path, caplog):
    vector_toy(labels=tuple(map(str, range(2000)))).save("many")
    np.savez("in.npz", x=vectors(500), stream=["a"] * 500)
    line = "predict many in.npz --state s.db --out"
    for out in "first.csv", "second.csv", "all.parquet --probabilities":
        run(f"{line} {out}")
    assert (tmp_path / "s.db").stat().st_size < 500 * 500
    assert rows_of("first.csv") == rows_of("second.csv")
    assert "500 samples had been answered by a run without --probabilities" in caplog.text
    for _ in range(2):
        run(f"{line} all.parquet --probabilities --job whole")
    assert pd.read_parquet("all.parquet").filter(like="p_").notna().all(axis=None)


def test_the_file_options_reach_the_reader(tmp_path):
    (tmp_path / "in.csv").write_text('stream,x\nJosé,"[1,2,3,4]"\n', "cp1252")
    run("predict model in.csv --out out.csv --encoding cp1252")
    assert column("out.csv", "stream") == ["José"]
