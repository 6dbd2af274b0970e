"""Files and frames as loggers, spreadsheets and other programs make them."""

import gzip
import subprocess
import sys
import tracemalloc
from uuid import UUID

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from acclimate import DataError, SampleError, SettingError, read
from acclimate.data import read_for
from acclimate.data.sources import open_table
from acclimate.modalities import fit_preprocessor, prepare_all

CLEAN = "stream,label,v\nKöln,ok,1.5\nKöln,leak,2\nBonn,ok,3\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def values(data):
    return data.raw(np.arange(len(data)))["v"].tolist()


def workbook(path, rows, change=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(path / "a.xlsx")
    return path / "a.xlsx"


def test_only_used_columns_decide_the_decimal_mark(saved):
    schema = read(saved(CLEAN)).schema
    noted = saved("stream\tv\tnote\na\t1.250\t1,2\na\t2.500\tfine\n")
    assert values(read_for(schema, noted, labelled=False)) == [1.25, 2.5]


def test_the_saved_decimal_mark_decides_what_a_file_cannot(saved):
    points = read(saved(CLEAN)).schema
    commas = read(saved(CLEAN.replace(",", ";").replace(".", ","))).schema
    unclear = saved("stream;label;v\na;b;5,125\n")
    assert values(read_for(commas, unclear, labelled=True)) == [5.125]
    assert values(read_for(points, unclear, labelled=True, decimal=",")) == [5.125]
    for attempt in lambda: read(unclear), lambda: read_for(points, unclear, labelled=True):
        with pytest.raises(DataError, match=r"row 2, column 'v': '5,125'.*--decimal"):
            attempt()
    assert values(read_for(commas, saved("stream,v\na,5.125\n"), labelled=False)) == [5.125]
    assert values(read_for(points, saved('stream,v\na,"5,5"\n'), labelled=False)) == [5.5]


@pytest.mark.parametrize("units", [",,-", "-,-,m3/h", "[site],[class],[bar]", ",,TS\n,,Avg"])
def test_units_under_the_header_are_skipped(saved, tmp_path, units):
    text = "Logger 7\n" + CLEAN.replace("v\n", f"v\n{units}\n", 1)
    sheet = workbook(tmp_path, [line.split(",") for line in text.splitlines()])
    for data in read(saved(text, "a.dat")), read(sheet):
        assert values(data) == [1.5, 2, 3]
        assert "units" in data.notes[0]
        assert data.place(2).endswith(f"row {text.count(chr(10))}")


@pytest.mark.parametrize("first", ["Köln,ok,ERR", "Ulm,ok,NA"])
def test_a_first_row_without_a_number_is_no_row_of_units(saved, first):
    schema = read(saved(CLEAN)).schema
    assert len(read_for(schema, saved(CLEAN.replace("v\n", f"v\n{first}\n")), labelled=False)) == 4


def test_a_cut_last_line_is_left_out_and_counted(saved):
    data = read(saved(CLEAN + "Bonn,o"))
    assert values(data) == [1.5, 2, 3]
    assert data.notes == ["not used: row 5, the last, which is cut short"]
    with pytest.raises(DataError, match="row 5 is not UTF-8"):
        read(saved(CLEAN.encode() + b"K\xf6ln\n"))
    for rest in "Bonn,o\n", "Bonn,o\nBonn,ok,4", "Bonn,ok,4,5", "Bonn\nBonn":
        with pytest.raises(DataError, match="row 5: the header has 3 fields"):
            read(saved(CLEAN + rest))


@pytest.mark.parametrize(("encoding", "row"), [("cp1252", 2), ("utf-16", 1), ("utf-16-le", 2)])
def test_another_encoding_is_named_or_given(saved, encoding, row):
    content = CLEAN.encode(encoding)
    for path in saved(content), saved(gzip.compress(content), "a.csv.gz"):
        with pytest.raises(DataError, match=f"row {row} is not UTF-8.*--encoding"):
            read(path)
        assert list(read(path, encoding=encoding).names) == ["Köln", "Bonn"]
    with pytest.raises(SettingError, match="no encoding 'rot13'"):
        read(path, encoding="rot13")


def test_utf_16_of_plain_letters_is_named(saved):
    with pytest.raises(DataError, match="row 1 is not UTF-8"):
        read(saved(CLEAN.replace("ö", "o").encode("utf-16-le")))


def test_a_log_that_is_still_being_written_is_read_as_it_was_opened(saved):
    table = open_table(saved(CLEAN), "stream")
    saved(CLEAN + "Bonn,ok,4\nBonn,o")
    assert table.counts("v") == {"1.5": 1, "2": 1, "3": 1}


def test_quotes_after_padding_are_no_part_of_a_cell(saved):
    data = read(saved('"stream", "label", "v"\n"a", "ok", "1.5"\n"a", 5" pipe, 2\n'))
    assert (list(data.labels), values(data)) == (["ok", '5" pipe'], [1.5, 2])


@pytest.mark.parametrize("before", [0, 200_000])
def test_an_endless_row_is_refused_in_little_memory(tmp_path, before):
    with gzip.open(tmp_path / "a.csv.gz", "wb", 1) as file:
        file.write(CLEAN.encode() + b"Bonn,ok,4.5\n" * before + b"x" * (40 << 20))
    tracemalloc.start()
    with pytest.raises(DataError, match="a row of over 1 MB"):
        read(tmp_path / "a.csv.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 << 20


ROWS = [["stream", "label", "v"], ["a", "ok", 1.5], [None, "leak", 2], ["b", "ok", 3]]


def test_a_merged_cell_counts_for_each_of_its_rows(tmp_path):
    path = workbook(tmp_path, [[], *ROWS], lambda book: book.active.merge_cells("A3:A4"))
    assert list(read(path).streams) == ["a", "a", "b"]


def test_a_stray_cell_is_harmless_on_its_own_sheet_and_named_on_the_datas(tmp_path):
    path = workbook(tmp_path, ROWS[:2], lambda book: book.create_sheet().cell(1 << 20, 26, "x"))
    assert values(read(path)) == [1.5]
    path = workbook(tmp_path, ROWS[:2], lambda book: book.active.cell(1 << 20, 26, "x"))
    with pytest.raises(DataError, match="as far out as Z1048576"):
        read(path)


def test_cells_with_errors_are_not_also_reported_as_missing(tmp_path, saved):
    data, path = read(saved(CLEAN)), workbook(tmp_path, [ROWS[0], ["a", "ok", "17,08"]])
    new = read_for(data.schema, path, labelled=False)
    assert "'17,08'" in new.faults([0])[0]
    assert fit_preprocessor(data).surprises(new) == []
    assert values(read(path, decimal=",")) == [17.08]


def test_nullable_and_categorical_frames(table):
    table = table.assign(count=np.where(table.a > 0, table.index % 5, np.nan))
    table.loc[0, "colour"] = None
    data = read(table)
    preprocessor = fit_preprocessor(data)
    expected = prepare_all(preprocessor, data)
    nullable = table.convert_dtypes()
    np.testing.assert_array_equal([preprocessor.sample(row) for row in nullable.iloc], expected)
    kinds = {"stream": pl.Categorical, "colour": pl.Enum(["red", "green", "blue"])}
    for frame in nullable, pl.from_pandas(table).cast(kinds), pa.table(table):
        np.testing.assert_array_equal(prepare_all(preprocessor, read(frame)), expected)
        x, errors = preprocessor.many(frame)(np.arange(len(table)))
        assert not errors
        np.testing.assert_array_equal(x, expected)


def test_a_null_of_arrow_or_polars_changes_no_other_cell_and_is_no_level():
    ids, levels = [2**60 + 1, 2**60 + 2, None], pa.array(["a", "b", None]).dictionary_encode()
    data = read({"stream": [1] * 3, "label": [0] * 3, "c": ["a", "b", ""]})
    preprocessor = fit_preprocessor(data)
    x, _ = preprocessor.many(pa.table({"c": levels}))(np.arange(3))
    np.testing.assert_array_equal(x, prepare_all(preprocessor, data))
    for stream in pa.array(ids), pl.Series(ids):
        new = read_for(data.schema, {"stream": stream, "c": levels}, labelled=False)
        assert list(new.streams) == [str(ids[0]), str(ids[1]), ""]
    with pytest.raises(DataError, match="the table cannot be read"):
        read(pl.Series(ids))


def test_masked_and_nullable_arrays_have_missing_values():
    ids, masked = {"stream": [1] * 3, "label": [0] * 3}, np.ma.masked_equal([0.5, -99, 2], -99)
    for cells in masked, np.ma.masked_equal([1, -99, 2], -99), np.array([0.5, pd.NA, 2]):
        assert np.isnan(values(read(ids | {"v": cells}))).tolist() == [False, True, False]
        vectors = read(ids | {"x": cells.reshape(3, 1)})
        assert list(fit_preprocessor(vectors).batch(vectors, range(3))[1]) == [1]
        with pytest.raises(SampleError, match=r"NaN|missing"):
            fit_preprocessor(read(ids | {"x": np.eye(3)})).sample(cells)
        x = cells.reshape(3, 1)
        assert list(fit_preprocessor(vectors).many(x)(np.arange(3))[1]) == [1]


def test_another_word_for_missing_names_its_option(saved):
    with pytest.raises(DataError, match=r"row 3, column 'v': '<NA>'.*--missing"):
        read(saved(CLEAN.replace(",2", ",<NA>")))
    assert np.isnan(values(read(saved(CLEAN.replace(",2", ",<NA>")), missing="<NA>"))[1])


def test_a_text_table_with_gaps_is_read_without_importing_pandas(saved):
    code = "import sys, acclimate; acclimate.read(sys.argv[1]); assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, saved(CLEAN + "Bonn,ok,\n")], check=True)


def test_parquet_with_uuids_and_json(tmp_path):
    ids = [UUID(int=k % 3) for k in range(30)]
    columns = {
        "stream": pa.array([each.bytes for each in ids], pa.uuid()),
        "key": pa.array([UUID(int=k).bytes for k in range(30)], pa.uuid()),
        "extra": pa.array([f'{{"k": {k}}}' for k in range(30)], pa.json_()),
    }
    pq.write_table(pa.table(columns | {"label": [0] * 30, "v": [0.5] * 30}), tmp_path / "a.parquet")
    data = read(tmp_path / "a.parquet")
    assert list(data.streams) == list(map(str, ids))
    assert set(data.left_out) == {"key", "extra"}


def test_a_partitioned_folder_is_one_table(tmp_path):
    frame = pd.DataFrame({"stream": ["007", "7", "a/b", "a/b"], "label": list("xxxy")})
    frame.assign(v=[0.5, 1, 2, 3]).to_parquet(tmp_path, partition_cols=["stream", "label"])
    (tmp_path / "_SUCCESS").touch()
    data = read(tmp_path)
    rows = sorted(zip(data.streams, data.labels, values(data), strict=True))
    assert rows == [("007", "x", 0.5), ("7", "x", 1), ("a/b", "x", 2), ("a/b", "y", 3)]
    assert values(read_for(data.schema, tmp_path, labelled=False)) == values(data)


def test_samples_are_prepared_without_arrow_or_pandas():
    code = """
import sys
sys.modules.update(pyarrow=None, pandas=None)
import numpy as np
from acclimate.data import read, times_of
from acclimate.modalities import fit_preprocessor
rows = {"stream": [1, 1], "label": [0, 1], "t": ["1 Feb 2024", "2 Feb 2024"], "v": [0.5, 1]}
data = read(rows, time="t")
preprocessor = fit_preprocessor(data)
assert (preprocessor.many(rows)(np.arange(2))[0][0] == preprocessor.sample({"v": "0.5"})).all()
assert np.ptp(times_of(data.schema, rows)) == 86400
"""
    subprocess.run([sys.executable, "-c", code], check=True)
