"""A table in any supported form gives the clean table's samples, or an error that names why not."""

import gzip
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from acclimate import DataError, read
from acclimate.data import read_for
from acclimate.modalities import fit_preprocessor, prepare_all

DATES = [
    *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%Y%m%d%H%M%S", "%d %b %Y %H:%M"),
    *("%d.%m.%Y %H:%M", "%d.%m.%y %H:%M", "%d/%m/%Y %H:%M", "%d/%m/%y %H:%M"),
    *("%m/%d/%Y %I:%M %p", "%m/%d/%y %H:%M", "%y/%m/%d %H:%M", "%Y-%m-%d %H:%M CET"),
]


def clean_table(rng):
    rows, start = 30, pd.Timestamp("2024-01-01") + pd.Timedelta(days=rng.integers(366))
    level = rng.normal(rng.choice([0, 50]), 3, rows).round(rng.choice([1, 3]))
    return pd.DataFrame(
        {
            "stream": rng.choice(["007", "7", "NA", "Köln, Süd"], rows),
            "label": ["ok", "ok", "leak", "leak", *rng.choice(["ok", "leak", None], rows - 4)],
            "t": start + pd.to_timedelta(rng.permutation(rows) * rng.choice([7, 900]), "min"),
            "level": np.where(rng.random(rows) < 0.1, np.nan, level),
            "starts": rng.integers(2000, size=rows),
            "valve": rng.choice(["open", "shut", None], rows),
            "alarm": rng.random(rows) < 0.5,
        }
    )


def written(frame, rng, folder):
    """The frame in some form, and the options that say how it is written."""
    options, pick = {}, lambda *choices: choices[rng.integers(len(choices))]
    frame = frame.assign(note=pick("fine", "1,2", 'a "b"\nc')).sample(
        frac=1, axis=1, random_state=rng
    )
    frame["alarm"] = frame.alarm.map(pick(bool, int, lambda truth: str(truth).upper()))
    frame["valve"] = frame.valve.map(pick(str.lower, str.upper), "ignore").fillna(pick("", "N/A"))
    form = pick("text", "text", "text", "xlsx", "parquet", "pandas", "polars", "arrow")
    if form == "text" or rng.random() < 0.5:
        options["time_format"] = pick(*DATES)
        frame["t"] = frame.t.dt.strftime(options["time_format"])
    if form == "xlsx":
        frame.to_excel(folder / "a.xlsx", index=False, startrow=pick(0, 3), startcol=pick(0, 2))
        return folder / "a.xlsx", options
    if form == "parquet":
        frame.to_parquet(folder / "a.parquet", row_group_size=7)
        return folder / "a.parquet", options
    if form != "text":
        frames = {
            "pandas": pd.DataFrame.convert_dtypes,
            "polars": pl.from_pandas,
            "arrow": pa.table,
        }
        return frames[form](frame), options
    options |= {
        "decimal": pick(".", ","),
        "encoding": pick("utf-8", "utf-8-sig", "cp1252", "utf-16"),
    }
    separator, end = pick(*",;\t|"), pick("\n", "\r\n")
    style = {"sep": separator, "decimal": options["decimal"], "lineterminator": end, "index": False}
    style |= {"na_rep": pick("", "NA", "#N/A"), "float_format": pick(None, "%.3f")}
    title = pick("", f"Export{end}{end}", f"Stream report{separator * 7}{end}")
    empty = pick("", end, separator * 7 + end)
    text = (
        title + frame[:9].to_csv(**style) + empty + frame[9:].to_csv(header=False, **style) + empty
    )
    name, pack = pick(("a.csv", bytes), ("a.tsv.gz", gzip.compress))
    (folder / name).write_bytes(pack(text.encode(options["encoding"])))
    return folder / name, options


@pytest.mark.parametrize("seed", range(120))
def test_any_form_gives_the_clean_samples_once_the_options_it_asks_for_are_given(seed, tmp_path):
    rng = np.random.default_rng(seed)
    frame = clean_table(rng)
    clean = read(frame, time="t")
    preprocessor = fit_preprocessor(clean)
    source, truths = written(frame, rng, tmp_path)
    for reader in (
        lambda **given: read_for(clean.schema, source, labelled=True, **given),
        lambda **given: read(source, time="t", ignore="note", **given),
    ):
        data, given = None, {}
        while data is None:
            try:
                data = reader(**given)
            except DataError as error:
                (asked,) = re.findall(r"\((\w+)= in Python", str(error))
                given[asked] = dict(truths.items() - given.items())[asked]
        assert list(data.streams) == list(clean.streams)
        assert list(data.labels) == list(clean.labels)
        np.testing.assert_array_equal(np.argsort(data.times), np.argsort(clean.times))
        np.testing.assert_array_equal(
            prepare_all(preprocessor, data), prepare_all(preprocessor, clean)
        )
