import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acclimate import DataError, SettingError
from acclimate.data import read, read_for
from acclimate.messages import natural_sorted
from acclimate.modalities import fit_preprocessor, prepare_all

CLEAN = """stream,label,temp,count,colour
007,1,1234.5,3,red
7,2,-2.25,4000,blue
NA,10,,5,red
007,2,7.125,6,
"""


def saved(folder, text, name="data.csv"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def types(data):
    return {column.name: column.type for column in data.schema.columns}


def test_ids_stay_text_and_columns_get_types(tmp_path):
    data = read(saved(tmp_path, CLEAN))
    assert list(data.streams) == ["007", "7", "NA", "007"]
    assert list(data.labels) == ["1", "2", "10", "2"]
    assert types(data) == {"temp": "number", "count": "number", "colour": "category"}
    np.testing.assert_array_equal(data.raw(range(4))["temp"], [1234.5, -2.25, np.nan, 7.125])
    assert data.place(2).endswith("data.csv, row 4")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("crlf.csv", CLEAN.replace("\n", "\r\n")),
        ("bom.CSV", "\ufeff" + CLEAN),
        ("tabs.tsv", CLEAN.replace(",", "\t")),
        ("european.csv", CLEAN.replace(",", ";").replace(".", ",")),
        ("padded.csv", CLEAN.replace(",", " , ")),
        ("title.csv", "Report on each stream\nExported,today\n\n" + CLEAN),
        ("blank.csv", CLEAN.replace("\n7,", "\n\n  \n,,,,\n7,") + "\n\n"),
        ("upper.csv", CLEAN.replace("stream,label,temp", "Stream,LABEL,Temp")),
        ("trailing.csv", CLEAN.replace("\n", ",\n")),
        ("na.csv", CLEAN.replace("10,,", "10,N/A,")),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("a.csv.bz2", bz2.compress(CLEAN.encode())),
        ("a.csv.xz", lzma.compress(CLEAN.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, name, content):
    clean = read(saved(tmp_path, CLEAN))
    preprocessor = fit_preprocessor(clean)
    path = saved(tmp_path, content, name)
    for data in read(path), read_for(clean.schema, path, labelled=True):
        assert list(data.streams) == list(clean.streams)
        assert list(data.labels) == list(clean.labels)
        np.testing.assert_array_equal(
            prepare_all(fit_preprocessor(data), data), prepare_all(preprocessor, clean)
        )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("-2.25", "about 2"), "row 3, column 'temp': 'about 2' is not a plain"),
        ("Title\n\n" + CLEAN.replace("\n7,2,-2.25", "\n \n\n7,2,x"), "row 7, column 'temp'"),
        (CLEAN.replace("4000", '"4,000"'), "row 3, column 'count': '4,000'"),
        (CLEAN.replace(",", ";").replace("4000", "4,000"), "row 3, column 'count': '4,000'"),
        (CLEAN.replace(",", ";").replace(".", ",").replace("4000", "4.000"), "decimal commas"),
        (CLEAN.replace("-2.25", "inf"), "row 3, column 'temp': the value is infinite"),
        (CLEAN + ",1,9,9,\n", "row 6, column 'stream': the stream is missing"),
        (CLEAN + "a,b\n", "row 6: the header has 5 fields"),
        (CLEAN.replace("blue", '"blue'), "row 3: a quote is opened and never closed"),
        (CLEAN.replace("label", "class"), "no column 'label'.*'stream', 'class', 'temp'"),
        (CLEAN.replace("count", "temp"), "2 columns named 'temp'"),
        (CLEAN.replace("red", "rosé").encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.splitlines()[0], "no rows"),
        (CLEAN.splitlines()[0] + "\n", "no rows"),
        ("\n\n", "is empty"),
        ("stream,label\na,b\n", "no column to learn from"),
    ],
    ids=range(17),
)
def test_a_bad_file_names_cause_and_place(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        read(saved(tmp_path, content))


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.npz", "a.csv.gz", "a.csv.xz", "a.doc"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    with pytest.raises(DataError, match=name):
        read(saved(tmp_path, CLEAN, name))


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "a.npz", "a.csv.gz", "a.csv.xz"])
def test_a_truncated_file(tmp_path, frame, name):
    path = tmp_path / name
    if name == "a.npz":
        np.savez(path, x=np.ones((2, 2)), label=[1, 2], stream=[1, 2])
    else:
        getattr(frame, {"a.parquet": "to_parquet", "a.xlsx": "to_excel"}.get(name, "to_csv"))(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(DataError, match=name):
        read(path)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "stream": np.repeat(["ana", "007", "7"], 20),
            "label": rng.integers(6, 9, 60),
            "when": pd.date_range("2024-01-31", periods=60, freq="-7h"),
            "size": np.where(rng.random(60) < 0.2, np.nan, rng.normal(size=60).round(3)),
            "count": pd.array([None, *rng.integers(0, 9, 59)], "Int64"),
            "colour": rng.choice(np.array(["red", "blue", None]), 60),
            "flag": rng.random(60) < 0.5,
            "note": [f"remark number {k}" for k in range(60)],
        }
    )


def test_every_format_gives_the_same_samples(tmp_path, frame):
    data = read(frame, time="when")
    preprocessor = fit_preprocessor(data)
    expected = prepare_all(preprocessor, data)
    frame.to_csv(tmp_path / "a.csv")
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    frame.to_parquet(tmp_path / "a.parquet")
    others = [pa.table(frame), frame.set_index("stream"), dict(frame.items())]
    for source in [*tmp_path.iterdir(), *others]:
        assert read(source, time="when").schema.columns == data.schema.columns
        again = read_for(data.schema, source, labelled=True)
        assert list(again.labels) == [str(label) for label in frame.label]
        assert list(again.rows_by_stream()["ana"]) == list(range(19, -1, -1))
        assert again.identity()["time"][1] == "2024-01-30 17:00:00"
        np.testing.assert_array_equal(prepare_all(preprocessor, again), expected)
    rows = frame.to_dict("records")
    np.testing.assert_array_equal([preprocessor.sample(row) for row in rows], expected)


def test_columns_match_by_name_and_types_come_from_the_model(tmp_path):
    data = read(
        {"stream": ["a"] * 3, "label": [0, 1, 0], "code": ["7", "x", "y"], "v": [1.5, 2, 3]}
    )
    preprocessor = fit_preprocessor(data)
    new = read_for(data.schema, saved(tmp_path, "v,extra,code,stream\n1.5,?,7,b\n"), labelled=False)
    assert new.labels is None
    np.testing.assert_array_equal(
        prepare_all(preprocessor, new), prepare_all(preprocessor, data)[:1]
    )
    with pytest.raises(DataError, match="no column 'code' that the model needs"):
        read_for(data.schema, {"stream": ["b"], "v": [1.0]}, labelled=False)


def test_without_labels_a_bad_cell_fails_only_its_row(tmp_path):
    data = read(saved(tmp_path, CLEAN))
    text = "stream,temp,count,colour\na,1,2,red\na,warm,2,red\n,1,2,red\na,1e30,2,\na,1,2,red\n"
    new = read_for(data.schema, saved(tmp_path, text), labelled=False)
    prepared, errors = fit_preprocessor(data).batch(new.take([4, 3, 2, 1, 0]), range(5))
    assert sorted(errors) == [1, 2, 3]
    assert "too large" in errors[1]
    assert "stream is missing" in errors[2]
    assert "column 'temp': 'warm'" in errors[3]
    assert not prepared[1:4].any()
    np.testing.assert_array_equal(prepared[0], prepared[4])


def test_what_is_a_feature():
    count = 60
    data = read(
        {
            "stream": ["a"] * count,
            "label": [0, 1] * 30,
            "zip": ["01234", "90210"] * 30,
            "children": ["0", "1", "2", "3+"] * 15,
            "reading": [str(k * k) for k in range(count)],
            "sample_id": list(range(count)),
            "text": [f"word {k}" for k in range(count)],
            "day": ["2024-01-31", "2024-02-01"] * 30,
            "nothing": [None] * count,
        }
    )
    assert types(data) == {"zip": "category", "children": "category", "reading": "number"}
    assert set(data.left_out) == {"sample_id", "text", "day", "nothing"}


def test_spreadsheet_errors_and_second_sheets_are_not_passed_over(tmp_path, frame):
    path = tmp_path / "a.xlsx"
    frame.assign(size=["#DIV/0!", *range(59)]).to_excel(path, index=False)
    with pytest.raises(DataError, match="row 2, column 'size': '#DIV/0!'"):
        read(path)
    with pd.ExcelWriter(path) as book:
        frame.to_excel(book, sheet_name="May")
        frame.to_excel(book, sheet_name="June")
    with pytest.raises(DataError, match="several sheets"):
        read(path)


def timed(times):
    count = len(times)
    return read(
        {"stream": ["a"] * count, "label": ["b"] * count, "v": [0.5] * count, "t": times}, time="t"
    )


@pytest.mark.parametrize(
    "times",
    [
        ["10", "9", "9.5"],
        ["2024-02-01T00:00:00", "2024-01-31 9:00", "2024-01-31 10:00:00.5"],
        ["2024-01-01T08:00Z", "2024-01-01T09:00+03:00", "2024-01-01T07:00Z"],
        ["01/02/2024", "02/01/2024", "31/01/2024"],
        ["2/1/2024", "1/31/2024 11:00 AM", "1/31/2024 1:00:00 PM"],
        ["01.02.2024", "02.01.2024", "03.01.2024"],
        ["1 Feb 2024", "2 Jan 2024", "3 Jan 2024"],
        pd.Series(pd.to_timedelta([3, 1, 2], "s")),
        pd.Series(pd.to_datetime([3, 1, 2], unit="s", utc=True)),
    ],
)
def test_time_orders_a_stream(times):
    assert list(timed(times).rows_by_stream()["a"]) == [1, 2, 0]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2024", "02/01/2024"], "day-first or month-first"),
        (["2024-01-01", "2024-01-02", "soon"], "row 2, column 't': 'soon'"),
        (["dawn", "noon"], "'dawn' is neither a number nor a time.*--time-format"),
        ([1, None], "row 1, column 't': the time is missing"),
    ],
)
def test_unclear_times_are_refused(times, message):
    with pytest.raises(DataError, match=message):
        timed(times)


def test_one_column_cannot_have_two_roles(frame):
    with pytest.raises(SettingError, match="different columns"):
        read(frame, label="stream")


def test_views(frame):
    data = read(frame, time="when").take([41, 0, 1, 40])
    assert {name: list(rows) for name, rows in data.rows_by_stream().items()} == {
        "7": [0, 3],
        "ana": [2, 1],
    }
    assert data.take([3]).place(0) == "the DataFrame, row 40"
    assert list(data.with_streams([1, 1, 2, 2]).streams) == ["1", "1", "2", "2"]
    assert data.take([]).rows_by_stream() == {}


def test_a_dataset_is_checked_against_the_model(frame):
    data = read(frame)
    assert read_for(data.schema, data, labelled=False).labels is None
    with pytest.raises(DataError, match="number column 'size'"):
        read_for(data.schema, read(frame.drop(columns="size")), labelled=True)


def test_natural_order():
    assert natural_sorted(["a10", "10", "2", "a2", "1", "01"]) == [
        "01",
        "1",
        "2",
        "10",
        "a2",
        "a10",
    ]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.text("a07,;\t\"'=NA.<é\n", min_size=1).map(str.strip).filter(bool), min_size=1))
def test_any_stream_id_survives_a_csv_file(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("ids") / "a.csv"
    pd.DataFrame({"stream": ids, "label": "b", "v": 0.5}).to_csv(path, index=False)
    assert list(read(path).streams) == ids


def test_a_point_in_a_semicolon_file_needs_another_number_to_explain_it(tmp_path):
    text = "stream;label;v\na;b;950\na;b;1.200\n"
    with pytest.raises(DataError, match=r"row 3, column 'v'.*'1\.200' may mark decimals or thou"):
        read(saved(tmp_path, text))
    for sure in text + "a;b;0.125\n", text + "a;b;2.5\n", text.replace(";", ","):
        assert read(saved(tmp_path, sure)).raw([1])["v"] == 1.2
