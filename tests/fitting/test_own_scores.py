import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import acclimate
from acclimate.evaluation import Samples
from acclimate.training.scores import warn_if_in_sample


@pytest.mark.parametrize(
    ("model", "memorises"),
    [
        (LogisticRegression(), False),
        (RandomForestClassifier(40, random_state=0), True),
        (LGBMClassifier(n_estimators=50, verbose=-1, n_jobs=1), True),
    ],
)
@pytest.mark.parametrize(("classes", "separation"), [(2, 0.7), (4, 2)])
def test_only_scores_of_training_rows_are_warned_of(model, memorises, classes, separation, caplog):
    x, y = make_classification(
        800, 10, n_informative=5, n_classes=classes, class_sep=separation, random_state=0
    )
    scores = np.log(model.fit(x[:400], y[:400]).predict_proba(x) + 1e-5)
    warn_if_in_sample(Samples(scores, y, {"new": np.arange(400, 800)}), classes)
    assert not caplog.text
    warn_if_in_sample(Samples(scores, y, {"seen": np.arange(400)}), classes)
    assert ("trained on these rows" in caplog.text) == memorises


def scored_rows(seed, streams, concentration):
    """The best possible scores of four classes, for one who does not know a stream's mix."""
    rng = np.random.default_rng(seed)
    mixes = rng.dirichlet([concentration] * 4, streams)
    label = np.concatenate([rng.choice(4, 100, p=mix) for mix in mixes])
    odds = np.exp(1.3 * (rng.normal(size=(len(label), 4)) + 1.3 * np.eye(4)[label]))
    scores = odds / odds.sum(1, keepdims=True)
    rows = {"label": label, "stream": np.arange(streams).repeat(100)}
    return rows | {f"p_{k}": scores[:, k] for k in range(4)}, scores[np.arange(len(label)), label]


@pytest.mark.parametrize(
    ("streams", "concentration", "most"),
    [(12, 0.5, 0.85), (4, 1e6, 1.02)],
    ids=["mixes differ", "nothing to add"],
)
def test_the_log_loss_as_a_share_of_the_scores_own(streams, concentration, most):
    training, _ = scored_rows(0, streams, concentration)
    new, likelihoods = scored_rows(1, 30, concentration)
    model = acclimate.fit(acclimate.read(training, scores="p_"))
    ours = acclimate.evaluate(model, new, scenarios="recorded").scenarios["recorded"]
    assert ours.log_loss < most * -np.log(likelihoods).mean()
