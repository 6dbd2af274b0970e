"""Showing a share of the labels, each after its own answer."""

import numpy as np
import pytest

from acclimate import DataError, SettingError, evaluate, read
from acclimate.evaluation import SCENARIOS, score
from tests.evaluation.toys import CLASSES, LABEL, ROW, VALUE, NearestMean, Oracle, sensors, tagged


class LastLabel:
    """Answers with the last label that it was shown, or with class 0."""

    state_size, learns = 1, True

    def step(self, state, x, labels=None):
        answer = np.eye(CLASSES)[state[:, 0].astype(int)]
        if labels is not None:
            state = np.where(labels[:, None] >= 0, labels[:, None], state)
        return answer, np.ones(len(x)), state


class Listener(Oracle):
    learns = True

    def predict_episodes(self, x, labels):
        self.shown = [*getattr(self, "shown", []), x[labels >= 0]]
        assert np.array_equal(labels[labels >= 0], x[labels >= 0][:, LABEL])
        return super().predict_episodes(x)


def shown(scenario, share, seed=0):
    listener = Listener()
    score(listener, tagged([1000, 1000]), scenario, shuffles=1, labelled=share, seed=seed)
    return listener.shown


def test_a_label_reaches_the_next_answer_and_not_its_own():
    samples = tagged([200])
    labels = samples.labels[samples.rows]
    result = score(LastLabel(), samples, "recorded", labelled=1)
    assert result.average == pytest.approx(100 * np.mean(labels == np.r_[0, labels[:-1]]))
    assert score(LastLabel(), samples, "recorded").recall == {"0": 100, "1": 0, "2": 0}


@pytest.mark.parametrize("scenario", [name for name, each in SCENARIOS.items() if not each.repeats])
def test_no_episode_shows_a_samples_label_twice(scenario):
    """Each is shown whenever its sample is scored, so the first would reach the second answer."""

    class Once(Oracle):
        learns = True

        def predict_episodes(self, x, labels):
            for episode, shown in zip(x, labels >= 0, strict=True):
                padding = np.r_[False, np.diff(episode[:, ROW]) == 0]
                assert np.bincount(episode[shown & ~padding, ROW].astype(int)).max() == 1
            return super().predict_episodes(x)

    score(Once(), tagged([60, 40, 130]), scenario, shuffles=3, labelled=1)


def test_the_seed_draws_the_share_and_a_larger_share_holds_the_smaller():
    tenth, other, half = (
        set(shown("recorded", *given)[0][:, ROW]) for given in [(0.1, 0), (0.1, 1), (0.5, 0)]
    )
    assert len(tenth) == pytest.approx(200, abs=40)
    assert tenth < half
    assert tenth != other


@pytest.mark.parametrize("scenario", ["junk-half", "switch"])
def test_unscored_samples_bring_no_label(scenario):
    labelled = np.concatenate(shown(scenario, 1))
    repeats = 2 if scenario == "junk-half" else 1  # its control follows
    assert np.bincount(labelled[:, ROW].astype(int)).tolist() == [repeats] * 2000
    assert (labelled[:, VALUE] == 1).all()


def test_what_cannot_learn_is_refused_with_the_remedy():
    data = read(sensors(["a"]))
    with pytest.raises(SettingError, match=r"--labelled.*fit it again with the default method"):
        evaluate(NearestMean(data), data, labelled=0.1)
    with pytest.raises(SettingError, match="learns"):
        score(Oracle(), tagged([5]), "first", labelled=0.1)
    with pytest.raises(SettingError, match="labelled is a fraction"):
        score(LastLabel(), tagged([5]), "first", labelled=10)
    with pytest.raises(DataError, match="repeats its samples"):
        score(LastLabel(), tagged([5]), "long", labelled=0.1)


def test_evaluate_gives_a_model_its_own_numbers_for_labels_and_a_rival_that_cannot_learn_none():
    data = read(sensors(["a", "b"]))
    rival, model = NearestMean(data), NearestMean(data)
    model.learns, model.state_size, model.step = True, 1, LastLabel().step
    result = evaluate(model, data, against=rival, scenarios="sorted", shuffles=1, labelled=1)
    assert result.worst >= 100 * (1 - CLASSES / 60)  # wrong only where a class begins
    alone = evaluate(rival, data, scenarios="sorted", shuffles=1)
    assert result.scenarios["sorted"].against == alone.scenarios["sorted"]
    assert "100% of the labels were shown" in str(result)
    assert "The rival cannot learn" in result.to_html()
