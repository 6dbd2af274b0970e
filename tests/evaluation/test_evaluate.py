import numpy as np
import pytest

from acclimate import DataError, SettingError, evaluate, read
from tests.evaluation.toys import NearestMean, sensors

DEFAULT = ["clean", "cycle", "always", "recorded", "first", "sorted", "switch", "mixed"]


@pytest.fixture(scope="module")
def columns():
    return sensors([f"site {k}" for k in range(20)])


@pytest.fixture(scope="module")
def adaptive(columns):
    return NearestMean(read(columns))


def test_adapting_wins_where_the_context_is_right_and_loses_where_it_misleads(adaptive, columns):
    static = NearestMean(read(columns), adapts=False)
    result = evaluate(adaptive, columns, against=static, shuffles=1)
    assert list(result.scenarios) == DEFAULT
    assert (result.headline, result.average) == ("clean", result.scenarios["clean"].average)
    assert result.scenarios["clean"].gain.verdict == "ahead"
    assert result.scenarios["sorted"].gain.mean < result.scenarios["clean"].gain.mean
    assert result.scenarios["first"].gain.interval == (0, 0)
    assert "uncertainty against static" in str(result)
    assert result.to_dict()["unit"] == "percent"


def test_rivals_share_orders_and_noise_and_match_labels_by_name(adaptive, columns):
    twin = NearestMean(read({name: cells[::-1] for name, cells in columns.items()}))
    assert twin.labels != adaptive.labels
    names = [*DEFAULT, "junk-half"]
    result = evaluate(adaptive, columns, against=twin, scenarios=names, shuffles=1, noise=0.5)
    assert all(score.gain.interval == (0, 0) for score in result.scenarios.values())
    assert result.model.name != result.against.name


def test_a_label_that_one_model_never_saw_is_its_error_and_is_reported(adaptive, columns, caplog):
    data = read(columns)
    narrow = NearestMean(data.take(data.labels != "2"))
    result = evaluate(narrow, data, against=adaptive, scenarios="first")
    unseen = int((data.labels == "2").sum())
    assert (result.model.unseen_labels, result.against.unseen_labels) == ({"2": unseen}, {})
    assert result.average <= 100 * (1 - unseen / len(data))
    assert "never saw their label: '2'" in caplog.text


def test_labels_match_across_the_spellings_of_the_data_and_of_both_models(columns):
    def spelled(yes, no):
        return columns | {"label": np.where(columns["label"] == "1", yes, no)}

    ours, rival = (NearestMean(read(spelled(*pair))) for pair in [("True", "False"), ("1", "0")])
    result = evaluate(ours, spelled("TRUE", "FALSE"), against=rival, scenarios="first")
    first = result.scenarios["first"]
    assert first.average == evaluate(ours, spelled("True", "False"), scenarios="first").average > 60
    assert first.confusion == first.against.confusion
    assert first.confusion.labels == ["False", "True"]


def test_with_a_time_column_the_headline_is_the_stream_in_time_order(columns):
    timed = columns | {"t": np.arange(len(columns["a"]))}
    model = NearestMean(read(timed, time="t"))
    order = np.random.default_rng(0).permutation(len(timed["t"]))
    jumbled = {name: cells[order] for name, cells in timed.items()}
    result = evaluate(model, timed, scenarios="clean, recorded", shuffles=1)
    assert result.headline == "recorded"
    assert evaluate(model, jumbled, scenarios="recorded").average == result.average


def test_one_stream_leaves_out_what_needs_two_unless_it_is_asked_for(adaptive):
    alone = sensors(["only"])
    assert list(evaluate(adaptive, alone, shuffles=1).scenarios) == DEFAULT[:-2]
    with pytest.raises(DataError, match="'switch' needs at least two streams"):
        evaluate(adaptive, alone, scenarios=["clean", "switch"])


def test_models_that_read_different_samples_are_not_compared(adaptive, columns):
    columns = columns | {"room": np.arange(len(columns["a"])) % 2}
    by_room = NearestMean(read({k: v for k, v in columns.items() if k != "stream"}, stream="room"))
    with pytest.raises(DataError, match="different samples"):
        evaluate(adaptive, columns, against=by_room)


@pytest.mark.parametrize("scenarios", ["clean,nope", "", []])
def test_bad_scenarios_are_refused_before_anything_is_read(scenarios):
    with pytest.raises(SettingError, match="choose from clean"):
        evaluate("no model", "no data", scenarios=scenarios)
