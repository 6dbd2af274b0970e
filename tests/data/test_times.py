"""How times are written, and what clocks do."""

import numpy as np
import pandas as pd
import pytest
from msgspec import UNSET, structs

from acclimate import DataError, SettingError, read
from acclimate.data import read_for, times_of

NIGHT = pd.date_range("2024-03-31 23:50", periods=24, freq="min")


def log(times, streams=("a",), **more):
    one = pd.DataFrame({"label": "b", "t": list(times), "v": np.sin(np.arange(len(times))), **more})
    return pd.concat([one.assign(stream=stream) for stream in streams], ignore_index=True)


def order(data, stream="a"):
    return data.rows_by_stream()[stream].tolist()


@pytest.mark.parametrize(
    "form",
    [
        *("%d.%m.%y %H:%M", "%d/%m/%y %H:%M", "%m/%d/%y %H:%M", "%Y/%m/%d %H:%M:%S"),
        *("%m/%d/%Y %I:%M:%S.000 %p", "%m/%d/%Y %I:%M:%S\u202f%p", "%d-%b-%y %H:%M"),
        *("%Y-%m-%d %I:%M:%S %p +1000", "%a, %d %b %Y %H:%M:%S GMT", "%B %d, %Y, %I:%M %p"),
        *("%Y%m%d%H%M%S", "%Y%m%d%H%M", "%Y%m%dT%H%M%S", "%Y-%m-%d %H:%M:%S,000"),
        *("%d.%m.%Y %H.%M", "%d/%m/%Y %H.%M.%S", "%Y%m%d%H%M%S000"),
        *("%H:%M:%S", "%H:%M", "%I:%M %p"),
    ],
)
def test_a_usual_spelling_needs_no_option(form):
    data = read(log(NIGHT.strftime(form), "ab"), time="t")
    np.testing.assert_array_equal(np.diff(data.times.reshape(2, -1)), 60)


@pytest.mark.parametrize(
    "times",
    [
        [f"{hour}:00:00" for hour in range(20, 60)],
        pd.to_timedelta(range(-2, 60), "h").astype(str),
        np.arange(40).astype("m8[h]").astype("m8[ns]"),
        pd.date_range("2024-01-31", periods=60, freq="h").strftime("%Y%m%d%H"),
    ],
)
def test_durations_and_compact_hours_are_seconds(times):
    columns = {"stream": [1] * len(times), "label": [1] * len(times), "v": np.ones(len(times))}
    np.testing.assert_array_equal(np.diff(read(columns | {"t": times}, time="t").times), 3600)


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S CET", "%Y-%m-%d %H:%M+0100 [Europe/Paris]"])
def test_another_spelling_is_named_and_its_format_is_saved(form):
    frame = log(NIGHT.strftime(form))
    with pytest.raises(DataError, match=r"row 0, column 't': '2024-03-31 23:50.*--time-format"):
        read(frame, time="t")
    schema = read(frame, time="t", time_format=form).schema
    for again in frame, log(NIGHT.astype(str)), log(NIGHT):
        np.testing.assert_array_equal(np.diff(read_for(schema, again, labelled=True).times), 60)
    with pytest.raises(DataError, match=r"row 0.* is not a time written as %H"):
        read(frame, time="t", time_format="%H")


def test_a_format_passes_over_the_letters_of_a_zone_as_they_change():
    times = pd.date_range("2024-10-27", periods=48, freq="10min", tz="Europe/Berlin")
    frame = log(times.strftime(form := "%d %b %Y %I:%M %p %Z"))
    np.testing.assert_array_equal(np.diff(read(frame, time="t", time_format=form).times), 600)


def test_a_log_whose_times_are_all_unreadable_says_so():
    schema = read(log(NIGHT), time="t", window=8).schema
    with pytest.raises(DataError, match=r"row 0, column 't'.*CET.*--time-format"):
        read_for(schema, log(NIGHT.strftime("%Y-%m-%d %H:%M CET")), labelled=False)


@pytest.mark.parametrize("time", [["day", "t"], "day,t"])
def test_a_date_and_a_time_of_day_in_two_columns(time):
    frame = log(NIGHT.time, day=NIGHT.normalize()).sample(frac=1, random_state=0)
    data = read(frame, time=time)
    assert list(frame.index[order(data)]) == list(range(24))
    np.testing.assert_array_equal(times_of(data.schema, frame), data.times)
    assert times_of(data.schema, frame.drop(columns="day")) is None


def test_the_saved_order_of_a_date_decides_what_a_file_cannot():
    week = log(["02/05/2024", "01/06/2024"])
    for trained, expected in ("31/01/2024", [0, 1]), ("01/31/2024", [1, 0]):
        schema = read(log([trained]), time="t").schema
        assert order(read_for(schema, week, labelled=False)) == expected
        assert order(read_for(schema, log(["02/13/2024", "01/14/2024"]), labelled=False)) == [1, 0]
    schema = read(log(["01/01/2024"]), time="t").schema
    with pytest.raises(DataError, match=r"day-first or month-first.*--time-format"):
        read_for(schema, week, labelled=False)
    assert order(read_for(schema, week, labelled=False, time_format="%m/%d/%Y")) == [1, 0]


@pytest.mark.parametrize("trained", ["2024-01-31", "31/01/2024"])
def test_a_short_year_that_may_come_first_is_not_guessed(trained):
    schema, days = read(log([trained]), time="t").schema, log(["24/03/31", "24/04/01"])
    with pytest.raises(DataError, match="day-first or year-first"):
        read_for(schema, days, labelled=False)
    assert order(read_for(schema, days, labelled=False, time_format="%y/%m/%d")) == [0, 1]


def test_a_count_is_no_date_and_a_format_1_model_keeps_its_numbers():
    counts = 20240301 + np.arange(200)
    np.testing.assert_array_equal(read(log(counts), time="t").times, counts)
    schema = structs.replace(read(log(counts), time="t").schema, missing=UNSET)
    np.testing.assert_array_equal(times_of(schema, log(counts[:9])), counts[:9])


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("step", ["1min", "10min", "30min", "1h"])
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("Europe/Berlin", "2024-10-26"),
        ("America/New_York", "2024-11-02"),
        ("Australia/Sydney", "2024-04-06"),
        ("America/Santiago", "2024-04-06"),
        ("Africa/Cairo", "2024-10-31"),  # a Thursday
        ("America/Sao_Paulo", "2018-02-17"),
        ("Australia/Lord_Howe", "2024-04-06"),  # by half an hour
        ("Pacific/Chatham", "2024-04-06"),  # at a quarter to four
    ],
)
def test_file_order_is_kept_across_the_autumn_hour(zone, day, step, newest_first):
    times = pd.date_range(f"{day} 20:00", periods=480, freq=step, tz=zone).tz_localize(None)
    frame = log(times.astype(str), "ab")[:: -1 if newest_first else 1]
    data = read(frame, time="t", window=8)
    assert len(data) == 120
    windows = data.raw(data.rows_by_stream()["b"])
    np.testing.assert_array_equal(windows.ravel(), np.sin(np.arange(480)))


def test_two_rows_that_are_only_swapped_in_that_night_are_put_in_order():
    times = list(pd.date_range("2024-10-27 02:00", periods=30, freq="min"))
    times[4:6] = times[5], times[4]
    assert order(read(log(times), time="t"))[3:7] == [3, 5, 4, 6]


def test_sparse_rows_are_put_in_order_on_a_night_when_no_clock_goes_back():
    times = list(pd.date_range("2024-10-11", periods=6))
    times[2:4] = pd.to_datetime(["2024-10-13 02:40", "2024-10-13 02:10"])
    assert order(read(log(times), time="t")) == [0, 1, 3, 2, 4, 5]


def test_times_of_day_run_on_over_days_unless_the_rows_are_in_no_order():
    hours = [f"{hour}:00" for hour in range(9, 17)]
    assert order(read(log(hours * 3), time="t")) == list(range(24))
    assert order(read(log(["8:00", "20:00"] * 3), time="t")) == list(range(6))
    shuffled = [5, 0, 7, 2, 4, 1, 6, 3]
    assert order(read(log([hours[k] for k in shuffled]), time="t")) == list(np.argsort(shuffled))


def test_the_rate_is_rows_over_time():
    def at(hertz, stream, tick=1):
        return log(np.arange(600) / hertz // tick * tick, stream)

    schema = read(pd.concat([at(25, "a"), at(25, "b")]), time="t", window=8).schema
    assert schema.interval == pytest.approx(0.04, 0.05)
    with pytest.raises(DataError, match=r"stream 'b' has a row every 0\.19"):
        read(pd.concat([at(25, "a"), at(5, "b")]), time="t", window=8)
    with pytest.raises(DataError, match="same rate"):
        read_for(schema, at(5, "a"), labelled=False)
    fine = read(at(25, "a", 0.001), time="t", window=8).schema
    assert len(read_for(fine, at(25, "a"), labelled=False)) == 75


def test_a_weekend_is_no_gap_between_working_days():
    days = pd.bdate_range("2024-01-01", periods=65).delete(range(33, 38))
    assert read(log(days), time="t", window=10).last_rows().tolist() == [9, 19, 29, 42, 52]


def test_bursts_need_a_gap_which_the_model_keeps():
    frame = log(np.arange(64) // 8 * 1000 + np.arange(64) % 8)
    with pytest.raises(DataError, match=r"no full window.*--gap"):
        read(frame, time="t", window=16)
    schema = read(frame, time="t", window=16, gap=2000).schema
    assert len(read_for(schema, frame, labelled=False)) == 4


@pytest.mark.parametrize(
    "options",
    [
        {"time": "t", "gap": 5},
        {"time": "t", "window": 2, "gap": 0},
        {"time_format": "%H"},
        {"time": ["t", "v", "label"]},
        {"decimal": ";"},
        {"encoding": "utf-8"},
    ],
)
def test_an_option_that_cannot_work_is_an_error(options):
    with pytest.raises(SettingError, match="--" + list(options)[-1].replace("_", "-")):
        read(log(range(8)), **options)
