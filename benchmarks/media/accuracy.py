"""The default model on unseen streams, against a logistic regression on the same features."""

import warnings
from collections import defaultdict

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import acclimate
from acclimate.modalities import prepare_all
from benchmarks.reporting import print_table

FOLDS, FLOOR = 3, 1e-4


def measure(data, backbone):
    names = sorted(set(data.streams))
    splits = {"": [(set(names) - set(names[k::FOLDS]), names[k::FOLDS]) for k in range(FOLDS)]}
    if data.schema.kind == "image":
        splits[", three training streams"] = [(sorted(a)[:3], b) for a, b in splits[""]]
    random = np.random.default_rng(0)
    orders = {name: random.permutation(rows) for name, rows in data.rows_by_stream().items()}

    scores, features = defaultdict(list), {}
    for title, folds in splits.items():
        for training, held_out in folds:
            known = np.isin(data.streams, list(training))
            model = acclimate.fit(data.take(known), backbone=backbone)
            if model.preprocessor not in features:
                features[model.preprocessor] = model.embed(prepare_all(model.preprocessor, data), 1)
            x = features[model.preprocessor]
            labels = np.array([model.labels.index(label) for label in data.labels])
            rival = tuned(x[known], labels[known], data.streams[known])
            for rows in map(orders.get, held_out):
                own, truth = x[None, rows], labels[rows]
                for method, answers in {
                    "Logistic regression": rival.predict_proba(x[rows]),
                    "Acclimate": model.predict_episodes(own)[0][0],
                    "Acclimate with all labels": model.predict_episodes(own, truth[None])[0][0],
                }.items():
                    loss = -np.log(answers[np.arange(len(rows)), truth].clip(FLOOR)).mean()
                    scores[method + title].append([np.mean(answers.argmax(1) == truth), loss])
    means = {method: np.mean(each, axis=0) for method, each in scores.items()}
    print_table(
        ["Method", "Accuracy", "Log loss"],
        [[method, f"{100 * right:.1f}", f"{loss:.3f}"] for method, (right, loss) in means.items()],
        f"Encoder: {model.manifest.backbone or 'built in'}.",
    )


def tuned(x, labels, streams):
    """Its penalty is chosen by log loss on inner folds of streams."""
    search = GridSearchCV(
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)),
        {"logisticregression__C": np.logspace(-3.5, 1.5, 11)},
        scoring="neg_log_loss",
        cv=GroupKFold(FOLDS),
    )
    with warnings.catch_warnings(action="ignore"):
        return search.fit(x, labels, groups=streams)
