import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acclimate import DataError, SampleError
from acclimate.data import cautions, read, read_for
from acclimate.modalities import fit_preprocessor, prepare_all


def log(times, stream="a", label="walk"):
    rows = np.arange(len(times), dtype=float)
    return pd.DataFrame({"stream": stream, "label": label, "t": times, "x": -rows, "y": -(rows**2)})


def test_windows_stop_at_gaps_and_streams():
    frame = pd.concat([log([*range(9), *range(10, 14)]), log(range(14, 19), "b")])
    data = read(frame, time="t", window=4)
    assert data.schema.shape == (2, 4)
    assert list(data.streams) == ["a", "a", "a", "b"]
    assert data.identity() == {
        "first_time": ["0", "4", "10", "14"],
        "last_time": ["3", "7", "13", "17"],
    }
    assert "2 leftover rows" in data.notes[0]
    assert data.place(2) == "the DataFrame, rows 9 to 12"


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(4, 20), min_size=1, max_size=5), st.integers(2, 4), st.randoms())
def test_each_run_gives_its_full_windows_in_any_row_order(runs, length, random):
    times = [0.02 * (100 * k + row) for k, run in enumerate(runs) for row in range(run)]
    frame = pd.concat([log(times), log(times, "b")])
    data = read(frame.sample(frac=1, random_state=random.randrange(99)), time="t", window=length)
    assert len(data) == 2 * sum(run // length for run in runs)
    windows = data.raw(data.rows_by_stream()["a"])[:, 0]
    assert (np.diff(windows) == -1).all()
    assert (np.diff(windows[:, 0]) < 0).all()


def test_labels_play_no_part_in_cutting():
    frame = log(range(12), label=list("aaabbbccccdd"))
    data = read(frame, time="t", window=4)
    assert list(data.labels) == ["a", "c", "d"]
    unlabelled = read_for(data.schema, frame.drop(columns="label"), labelled=False)
    assert unlabelled.identity() == data.identity()


def test_a_jittering_clock_makes_no_gaps():
    times = np.cumsum(np.random.default_rng(0).uniform(2, 38, 400))
    assert len(read(log(times), time="t", window=40)) == 10


def test_another_rate_is_refused():
    data = read(log(range(8)), time="t", window=4)
    with pytest.raises(DataError, match="same rate and unit"):
        read_for(data.schema, log(range(0, 8000, 1000)), labelled=False)


def test_no_full_window():
    with pytest.raises(DataError, match=r"no full window of 9 rows.* has 8"):
        read(log(range(8)), window=9)


def test_a_missing_value_costs_one_window():
    frame = log(range(12))
    frame.loc[5, "y"] = np.nan
    data = read(frame, time="t", window=4)
    assert data.identity()["first_time"] == ["0", "8"]
    assert "1 window with a missing value" in data.notes[0]
    new = read_for(data.schema, frame, labelled=False)
    _, errors = fit_preprocessor(data).batch(new, range(3))
    assert errors == {1: "row 5, column 'y': the value is missing"}


def test_every_form_of_a_window_is_prepared_alike():
    frame = log(range(8))
    data = read(frame, time="t", window=4)
    preprocessor = fit_preprocessor(data)
    expected = prepare_all(preprocessor, data)
    first = frame[:4]
    for raw in first, first.to_dict("list"), first[["x", "y"]].to_numpy().T.tolist():
        np.testing.assert_array_equal(preprocessor.sample(raw), expected[0])
    swapped = read(frame[["y", "x", "t", "label", "stream"]], time="t", window=4)
    for source in swapped, {"x": data.raw([0, 1]), "stream": ["a", "a"]}:
        again = read_for(data.schema, source, labelled=False)
        np.testing.assert_array_equal(prepare_all(preprocessor, again), expected)
    with pytest.raises(SampleError, match=r"column 'y': expected shape \(4,\)"):
        preprocessor.sample({"x": [1, 2, 3, 4], "y": [1]})


def test_a_sparse_column_is_named_and_can_be_ignored():
    frame = log(range(12)).assign(battery=[90, None, None, None] * 3)
    with pytest.raises(DataError, match=r"'battery' is empty in 9 of 12 rows.*--ignore"):
        read(frame, time="t", window=4)
    assert read(frame, time="t", window=4, ignore="battery").schema.shape == (2, 4)


@pytest.fixture
def walk():
    rng, rows = np.random.default_rng(0), np.arange(240)
    columns = {"stream": rows // 80, "label": rows // 16 % 2, "t": 1e9 + 20 * rows}
    return pd.DataFrame(columns | {"acc": rng.normal(size=240)})


@pytest.mark.parametrize(
    "column",
    [
        lambda f: f.index,
        lambda f: f.index % 64,
        lambda f: f.index % 80 * 0.02,
        lambda f: f.t + 7 + f.acc,
    ],
)
def test_a_counter_or_a_second_clock_is_no_channel(walk, column):
    data = read(walk.assign(other=column, drift=walk.acc.cumsum()), time="t", window=8)
    assert fit_preprocessor(data).columns == ("acc", "drift")
    assert "counter or a second clock" in data.left_out["other"]


def test_a_channel_that_gives_away_the_label_is_named(walk):
    found = cautions(read(walk.assign(code=walk.label * 3), time="t", window=8))
    assert [line for line in found if "gives away" in line] == [
        "column 'code' alone gives away the label; --ignore it if it is a leak"
    ]


@pytest.mark.parametrize(
    ("sensors", "lag"), [(["acc", "gyro"], 0), (["acc", "gyro"], 10), ([1, 2], 0)]
)
def test_sensors_that_take_turns_do_not_share_a_channel(walk, sensors, lag):
    parts = [walk.assign(sensor=name, t=walk.t + k * lag) for k, name in enumerate(sensors)]
    with pytest.raises(DataError, match=r"take turns.*column 'sensor'"):
        read(pd.concat(parts).sort_values("t", kind="stable"), time="t", window=8)


def test_a_window_whose_rows_mostly_lack_a_label_has_none():
    frame = log(range(12), label=["a", "a", "a", None, None, None, "NA", "b", "b", "b", "b", ""])
    assert list(read(frame, time="t", window=4).labels) == ["a", "", "b"]
