"""What an engineer writes in an afternoon: logistic regression or LightGBM, with running means."""

import warnings

import lightgbm
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

RECIPES = [(model, adapts) for adapts in (False, True) for model in ("linear", "trees")]


def table_of(columns):
    """One row a sample. A window becomes each channel's mean, log spread and log mean change."""
    if "x" not in columns:
        table = pd.DataFrame(columns).drop(columns=["stream", "label", "time"], errors="ignore")
        texts = table.select_dtypes(exclude="number").columns
        return table.astype(dict.fromkeys(texts, "category"))
    x = columns["x"].astype(float)
    if x.ndim == 3:
        change = np.abs(np.diff(x)).mean(2)
        x = np.hstack([x.mean(2), np.log(x.std(2) + 1e-3), np.log(change + 1e-3)])
    return pd.DataFrame(x).add_prefix("x")


def with_running_means(table, streams):
    numbers = table.select_dtypes("number")
    by_stream = numbers.groupby(np.asarray(streams))
    means = {"all": by_stream.expanding().mean(), "recent": by_stream.ewm(alpha=0.2).mean()}
    copies = [(numbers - each.droplevel(0)).add_suffix(f"_{k}") for k, each in means.items()]
    return pd.concat([table, *copies], axis=1)


def numbers_of(table, medians):
    return pd.get_dummies(table.fillna(medians), dummy_na=True).to_numpy(float)


class Rival:
    """Tuned on a quarter of the training streams, and then refitted on all."""

    def __init__(self, recipe, table, labels, streams, seed=0):
        (self.kind, self.adapts), self.classes, self.seed = recipe, np.unique(labels), seed
        table = with_running_means(table, streams) if self.adapts else table
        self.medians = table.median(numeric_only=True).fillna(0)
        names = np.random.default_rng(seed).permutation(np.unique(streams))
        tuning = np.isin(streams, names[: max(1, len(names) // 4)])
        tuning &= np.isin(labels, labels[~tuning])
        x = self._inputs(table)
        with warnings.catch_warnings(action="ignore"):
            fit = self._linear if self.kind == "linear" else self._trees
            model = fit(x[~tuning], labels[~tuning], x[tuning], labels[tuning])
            self.tuning = tuning  # and the answers there, for whatever else is tuned on them
            self.tuning_answers = np.zeros((tuning.sum(), len(self.classes)))
            known = np.searchsorted(self.classes, model.classes_)
            self.tuning_answers[:, known] = model.predict_proba(x[tuning])
            self.model = model.fit(x, labels)

    def predict(self, table, streams):
        table = with_running_means(table, streams) if self.adapts else table
        return self.model.predict_proba(self._inputs(table))

    def _inputs(self, table):
        if self.kind == "trees":
            return table
        return numbers_of(table, self.medians)

    def _linear(self, x, labels, tuning_x, tuning_labels):
        def loss(model):
            answers = model.fit(x, labels).predict_proba(tuning_x)
            return log_loss(tuning_labels, answers, labels=model.classes_)

        models = (LogisticRegression(C=c, max_iter=300) for c in (0.01, 0.1, 1))
        return min((make_pipeline(StandardScaler(), each) for each in models), key=loss)

    def _trees(self, x, labels, tuning_x, tuning_labels):
        model = lightgbm.LGBMClassifier(
            num_leaves=15,
            learning_rate=0.08,
            n_estimators=1000,
            colsample_bytree=0.3,  # worth up to 5 points on new streams
            reg_lambda=1,
            random_state=self.seed,
            verbose=-1,
        )
        stop = lightgbm.early_stopping(30, verbose=False)
        model.fit(x, labels, eval_set=[(tuning_x, tuning_labels)], callbacks=[stop])
        return model.set_params(n_estimators=model.best_iteration_)
