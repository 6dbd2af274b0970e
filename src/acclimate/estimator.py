"""`fit` and `Streams` as a scikit-learn classifier."""

from numbers import Integral
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted, validate_data

from acclimate.data import read
from acclimate.data.cells import as_id, matching
from acclimate.data.sources.arrays import column_names
from acclimate.errors import DataError, SampleError, SettingError
from acclimate.messages import counted, listed
from acclimate.model import Model
from acclimate.runtime import Streams
from acclimate.training.fit import fit

STREAM = "(stream)"  # a column that is added to the user's


class AdaptiveClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier that adapts to each stream in `X`. Every call starts fresh streams.

    `stream` and `time` are columns of `X`, by name or position, and are not features. Without
    `stream`, all rows are one stream. The rest are as for `acclimate.fit`. Once fitted, `model_`
    is the `Model`, to save and serve.

    >>> import pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> y, site = rng.integers(2, size=400), np.arange(400) // 50
    >>> X = pd.DataFrame({"site": site, "level": 4 * y + 3 * site + rng.normal(size=400)})
    >>> new = np.isin(site, [2, 5])
    >>> AdaptiveClassifier(stream="site").fit(X[~new], y[~new]).score(X[new], y[new]) > 0.85
    True
    """

    def __init__(
        self,
        stream: str | int | None = None,
        *,
        time: str | int | None = None,
        method: str = "auto",
        balanced: bool = False,
        steps: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.stream, self.time, self.method = stream, time, method
        self.balanced, self.steps, self.random_state = balanced, steps, random_state

    def fit(self, X: Any, y: Any) -> Self:
        table, name = self._table(X, reset=True), getattr(y, "name", None)
        # The commands look for this column, when they evaluate or teach the saved model.
        label = name if isinstance(name, str) and name.strip() else "label"
        label = f"({label})" if matching(label, self._names()) else label
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        check_consistent_length(table[STREAM], y)
        # The model learns their numbers, since `read` would take "NA" for a missing label.
        classes, table[label] = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise DataError(f"y has {counted(len(classes), 'class')}, and a classifier needs 2")
        stream, time = self._column("stream"), self._column("time")
        data = read(
            table, label=label, stream=stream or STREAM, time=time, ignore=stream and STREAM
        )
        seed = self.random_state
        seed = int(seed) if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        model = fit(data, method=self.method, balanced=self.balanced, steps=self.steps, seed=seed)
        manifest = msgspec.structs.replace(model.manifest, labels=tuple(map(as_id, classes)))
        self.classes_, self.model_ = classes, Model(manifest, model.parts)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Each row is answered from the earlier rows of its stream, in time order if given."""
        check_is_fitted(self, "model_")
        table = self._table(X, reset=False)
        with Streams(self.model_) as streams:
            answers = streams.predict_many(table[self._column("stream") or STREAM], table)
        if answers.errors:
            row, error = min(answers.errors.items())
            raise SampleError(f"X, at row {row} from 0: {error}")
        probabilities = answers.probabilities.astype(float)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _table(self, X: Any, reset: bool) -> Any:
        """A frame keeps the types of its columns, and is never changed."""
        is_frame = hasattr(X, "columns")
        dtype = object if isinstance(X, list | tuple) else None  # NumPy would make numbers text
        X = validate_data(
            self, X, reset=reset, skip_check_array=is_frame, dtype=dtype, ensure_all_finite=False
        )
        if hasattr(X, "iloc"):
            table = X.set_axis(self._names(), axis=1).reset_index(drop=True)
        else:
            columns = [X[name] for name in column_names(X)] if is_frame else X.T
            table = dict(zip(self._names(), columns, strict=True))
        table[STREAM] = np.zeros(len(X), int)
        return table

    def _names(self) -> list[str]:
        numbered = [f"x{k}" for k in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", numbered))

    def _column(self, role: str) -> str | None:
        given, names = getattr(self, role), self._names()
        if given is None or given in names:
            return given
        if isinstance(given, Integral) and -len(names) <= int(given) < len(names):
            return names[given]
        raise SettingError(
            f"{role}={given!r} is no column of X, which has {listed(names, 10)}; give its "
            'position, or keep the names in a Pipeline with set_output(transform="pandas")'
        )
