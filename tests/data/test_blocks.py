"""Sources are read a block at a time, and where the blocks end must change nothing."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acclimate import DataError, read
from acclimate.data import read_for, spools, table
from acclimate.data.sources import arrays, arrow, delimited


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch):
    for module in table, arrow, delimited:
        monkeypatch.setattr(module, "block_rows", lambda columns: 3)
    monkeypatch.setattr(delimited, "PARSED_BYTES", 100)
    monkeypatch.setattr(arrays, "UNPACKED_BYTES", 16)
    monkeypatch.setattr(spools, "IN_MEMORY_BYTES", 50)
    monkeypatch.setattr(spools, "PAGE_BYTES", 30)
    monkeypatch.setattr(spools, "GATHERED_BYTES", 200)


def both_ways(path, lines, clean, **options):
    """A file read for a model of the clean lines, which does not load it whole."""
    path.write_text("\n".join(clean))
    schema = read(path, **options).schema
    path.write_text("\n".join(lines))
    return read_for(schema, path, labelled=False)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 49)), st.integers(1, 50))
def test_a_spooled_array_gives_any_rows(positions, split):
    rows, spooled = np.arange(150).reshape(50, 3), spools.SpooledArray(np.int32, (3,))
    spooled.extend(rows[:split])
    spooled.extend(rows[split:])
    np.testing.assert_array_equal(spooled[np.array(positions, np.intp)], rows[positions])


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
