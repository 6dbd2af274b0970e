"""Files that differ from the training data, or from themselves, in ways that are easy to miss."""

import numpy as np
import pytest

from acclimate import DataError, read
from acclimate.data import read_for
from acclimate.modalities import fit_preprocessor, prepare_all

ROLES = {"stream": np.arange(200) % 4, "label": np.arange(200) % 2}


def test_a_level_in_another_case_or_as_a_float_is_the_same_level():
    data = read({**ROLES, "c": np.resize(["open", "7", "a", "A"], 200)})
    sample = fit_preprocessor(data).sample
    for spelling, level in ("Open", "open"), ("7.0", "7"):
        assert np.array_equal(sample({"c": spelling}), sample({"c": level}))
    assert not np.array_equal(sample({"c": "a"}), sample({"c": "A"}))
    assert not sample({"c": "ajar"}).any()


def test_spellings_of_a_level_in_training_are_one_level():
    data = read({**ROLES, "c": np.resize(["open", "open", "OPEN", "shut"], 200)})
    preprocessor = fit_preprocessor(data)
    assert preprocessor.levels == (("open", "shut"),)
    assert prepare_all(preprocessor, data)[:4].argmax(1).tolist() == [0, 0, 0, 1]


def test_a_column_that_is_largely_unseen_or_missing_is_named():
    table = {**ROLES, "c": np.resize(["open", "shut"], 200), "n": np.arange(200) / 7}
    data = read(table)
    preprocessor = fit_preprocessor(data)
    assert preprocessor.surprises(data) == []
    new = {**table, "c": np.resize(["open", "closed"], 200), "n": np.full(200, np.nan)}
    missing, unseen = preprocessor.surprises(read_for(data.schema, new, labelled=False))
    assert "100% of column 'n' is missing" in missing
    assert "50% of column 'c'" in unseen
    assert "'closed'" in unseen


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        ([f"{k / 7:.1f} kg" for k in range(200)], "0.0 kg"),
        (["ERR", *"0123456789" * 20][:200], "ERR"),
    ],
)
def test_numbers_with_units_or_a_stray_word_do_not_become_categories(cells, named):
    with pytest.raises(DataError, match=f"column 'v': '{named}' is not a plain number"):
        read({**ROLES, "v": np.array(cells)})


def log(times):
    """Four people with a steady clock, and a fifth with these times."""
    t = np.concatenate([np.tile(np.arange(100) * 0.02, 4), times])
    return {"stream": np.arange(500) // 100, "label": np.zeros(500), "t": t, "acc": np.sin(t)}


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (np.arange(100) % 50 * 0.02, "stream '4' goes over the same times again"),
        (np.arange(100) * 0.04, "stream '4' has a row every 0.04"),
        (np.arange(100) * 0.005, "stream '4' has a row every 0.005"),
    ],
)
def test_one_streams_odd_clock_is_named(times, message):
    with pytest.raises(DataError, match=message):
        read(log(times), time="t", window=10)


def gauges(kind, change=lambda bar: bar):
    """Four sites' pressure in bar, beside a second measurement."""
    other, bar = np.random.default_rng(0).normal(4, 0.5, (2, 200))
    bar = change(bar)
    if kind == "vector":
        return read({**ROLES, "x": np.stack([other, bar], 1).astype(np.float32)})
    return read({**ROLES, "other": other, "p": bar}, window=5 if kind == "log" else None)


@pytest.mark.parametrize(
    ("kind", "name"), [("table", "column 'p'"), ("log", "channel 'p'"), ("vector", "feature 1")]
)
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda bar: bar * 1000, "is far out of range, with"),
        (lambda bar: bar / 1000, "is far out of range, with"),
        (lambda bar: np.where(ROLES["stream"] == 2, 1000, 1) * bar, "in stream '2'"),
        (lambda bar: np.append(bar[1:], -9999), "holds -9999,"),
        (lambda bar: np.append(bar[1:], 999.9), "holds 999.9,"),
    ],
)
def test_another_unit_or_a_code_for_missing_is_named(kind, name, change, words):
    [found] = fit_preprocessor(gauges(kind)).surprises(gauges(kind, change))
    assert found.startswith(name)
    assert words in found


@pytest.mark.parametrize("kind", ["table", "log", "vector"])
def test_shifts_spikes_and_heavy_tails_are_no_surprise(kind):
    preprocessor = fit_preprocessor(gauges(kind))
    for change in (lambda p: 3 * p + 5), (lambda p: 0 * p), (lambda p: np.append(p[1:], 123456)):
        assert preprocessor.surprises(gauges(kind, change)) == []
    heavy = gauges(kind, lambda p: np.exp(8 * p))
    assert fit_preprocessor(heavy).surprises(heavy) == []


def test_many_odd_features_take_few_lines():
    x = np.random.default_rng(0).normal(size=(200, 40))
    found = fit_preprocessor(read({**ROLES, "x": x})).surprises(read({**ROLES, "x": x + 1000}))
    assert found[3:] == ["37 others have such values too"]
