"""Sources are read a block at a time, and where the blocks end must change nothing."""

import gc
import lzma
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acclimate import AcclimateError, DataError, read
from acclimate.data import read_for, scratch
from acclimate.data.scratch import DiskArray
from acclimate.data.sources import arrays, arrow, delimited, open_table

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc or /dev/full")


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    for module in arrays, arrow, delimited:
        monkeypatch.setattr(module, "block_rows", lambda columns: 3)
    monkeypatch.setattr(delimited, "PARSED_BYTES", 100)
    for module in scratch, arrays:
        monkeypatch.setattr(module, "HELD_BYTES", 50)
    monkeypatch.setattr(scratch, "MAPPED_BYTES", 200)


def both_ways(path, lines, clean, **options):
    """A file read for a model of the clean lines, which does not load it whole."""
    path.write_text("\n".join(clean))
    schema = read(path, **options).schema
    path.write_text("\n".join(lines))
    return read_for(schema, path, labelled=False)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 49)), st.integers(1, 50))
def test_an_array_on_disk_gives_any_rows(positions, split):
    rows, held = np.arange(150).reshape(50, 3), DiskArray(np.int32, (3,))
    held.extend(rows[:split])
    held.extend(rows[split:])
    np.testing.assert_array_equal(held[np.array(positions, np.intp)], rows[positions])


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_streams_levels_and_times_span_blocks(tmp_path, name):
    rows = np.arange(40)
    frame = pd.DataFrame({"stream": rows % 7, "label": 0, "t": 99.5 - rows, "v": rows / 4})
    frame["c"] = np.array(["x", "y", "z"])[rows // 15]
    getattr(frame, "to_csv" if name == "a.csv" else "to_parquet")(tmp_path / name, index=False)
    data = read_for(read(frame, time="t").schema, tmp_path / name, labelled=False)
    assert list(data.rows_by_stream()["4"]) == [39, 32, 25, 18, 11, 4]
    assert data.take([39, 0]).identity() == {"time": ["60.5", "99.5"]}
    for column, cells in data.raw(rows[::-1]).items():
        assert list(cells) == list(frame[column][::-1])


@pytest.mark.parametrize("order", "CF")
def test_an_npz_in_either_order(tmp_path, order):
    x = np.asarray(np.random.default_rng(0).normal(size=(300, 2, 3)), order=order)
    np.savez(tmp_path / "a.npz", x=x, stream=np.arange(300).astype(str), label=np.zeros(300))
    data = read(tmp_path / "a.npz")
    np.testing.assert_array_equal(data.raw([299, 0, 256]), x[[299, 0, 256]])
    assert data.streams[299] == "299"


def test_a_fault_keeps_its_row_number_past_blank_rows(tmp_path):
    clean = ["stream,label,v", *["a,b,1.5"] * 3]
    lines = ["Title", *clean, *["a,b,2", " ", ",,", "", ","] * 30, "a,b,warm", "a,b,3"]
    data = both_ways(tmp_path / "a.csv", lines, clean)
    assert list(data.faults(range(len(data)))) == [33]
    assert data.place(33).endswith(f"row {len(lines) - 1}")


def test_a_late_row_settles_the_decimal_mark_and_the_order_of_day_and_month(tmp_path):
    lines = ["stream;label;t;v", "a;b;01/02/2024;1,250", *["a;b;02/01/2024;1"] * 40]
    lines.append("a;b;31/01/2024;0,5")
    data = both_ways(tmp_path / "a.csv", lines, lines, time="t")
    assert data.raw([0])["v"] == 1.25
    assert list(data.rows_by_stream()["a"][-2:]) == [41, 0]


def test_a_block_of_numbers_among_dates_is_no_time(tmp_path):
    clean = ["stream,label,t,v", *["a,b,2024-01-31,1.5"] * 20]
    data = both_ways(tmp_path / "a.csv", clean + ["a,b,17,1.5"] * 40, clean, time="t")
    assert list(data.faults(range(60))) == list(range(20, 60))


def test_an_open_quote_early_in_a_long_file_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("\n".join(["stream,label,v", 'a,b,"1', *["a,b,2"] * 99]))
    with pytest.raises(DataError, match="never closed"):
        read(tmp_path / "a.csv")


def test_an_early_point_does_not_outvote_a_late_decimal_comma(tmp_path):
    lines = ["stream;label;v", *["2.1;b;1.200"] * 40, "2.1;b;0,5"]
    data = both_ways(tmp_path / "a.csv", lines, ["stream;label;v", "a;b;0,5"])
    assert list(data.faults(range(41))) == list(range(40))  # 1.200 is not 1.2 here
    assert data.raw([40])["v"] == 0.5


@pytest.mark.parametrize("unset", ["0", "unknown"])
def test_a_clock_that_was_not_yet_set_spoils_only_its_own_rows(tmp_path, unset):
    header, dated = "stream,label,t,v", [f"a,b,2024-01-{day},1.5" for day in range(10, 30)]
    lines = [header, *[f"a,b,{unset},1.5"] * 40, *dated]
    data = both_ways(tmp_path / "a.csv", lines, [header, *dated], time="t")
    assert list(data.faults(range(60))) == list(range(40))


def test_a_bad_cell_does_not_spoil_the_others_of_its_block(tmp_path):
    nans = ["-nan", "-nan(ind)", "1.5"] * 3
    clean = ["stream,label,t,v", *(f"a,b,2024-01-31 0{k},{v}" for k, v in enumerate(nans))]
    data = both_ways(tmp_path / "a.csv", [*clean, "a,b,soon,warm"], clean, time="t")
    assert list(data.faults(range(10))) == [9]


def test_times_are_shown_as_written_in_a_block_that_starts_with_a_gap(tmp_path):
    frame = pd.DataFrame({"stream": "a", "label": "b", "t": ["2024-01-31"] * 6, "v": 1.5})
    schema = read(frame, time="t").schema
    frame.loc[3, "t"] = None
    frame.to_parquet(tmp_path / "a.parquet")
    shown = read_for(schema, tmp_path / "a.parquet", labelled=False).identity()["time"]
    assert shown == list(frame.t.fillna(""))


def test_quoted_line_ends_may_fall_anywhere(tmp_path):
    ids = [f'{"x" * (k % 13)}a,"\r\n{k}\nb' for k in range(300)]
    frame = pd.DataFrame({"stream": ids, "label": "b", "v": 0.5})
    frame.to_csv(tmp_path / "a.csv", index=False, lineterminator="\r\n")
    data = read_for(read(frame).schema, tmp_path / "a.csv", labelled=False)
    assert list(data.streams) == ids
    assert data.place(299).endswith("row 301")


def test_windows_span_blocks(tmp_path):
    lines = ["stream,label,t,v", *(f"{'ab'[k % 2]},c,{k // 2},{k}.5" for k in range(60))]
    data = both_ways(tmp_path / "a.csv", lines, lines, time="t", window=7)
    assert data.identity()["last_time"][::2] == ["6", "13", "20", "27"]
    np.testing.assert_array_equal(data.raw([3])[0, 0], np.arange(15.5, 28, 2))


@linux
def test_an_unpacked_xz_file_has_no_name_for_a_kill_to_leave_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "a.csv.xz").write_bytes(lzma.compress(b"stream,v\n" + b"a,1\n" * 99))
    opened = open_table(tmp_path / "a.csv.xz", "stream")
    assert opened.counts("v") == {"1": 99}
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv.xz"]


@linux
@pytest.mark.parametrize("name", ["a.csv", "a.csv.xz", "a.parquet"])
def test_a_full_temporary_disk_is_not_blamed_on_the_file(tmp_path, monkeypatch, table, name):
    getattr(table, "to_csv" if "csv" in name else "to_parquet")(tmp_path / name, index=False)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "rb+"))  # noqa: PTH123, SIM115
    with pytest.raises(AcclimateError, match=r"^cannot write a temporary.*No space.*TMPDIR"):
        read(tmp_path / name)
    gc.collect()  # closing the file must not fail a second time
