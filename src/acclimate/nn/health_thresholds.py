"""The health monitor's thresholds, as fields of `HealthConfig`: what few training streams reach."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.samples import Ints
from acclimate.model.health import MISSING, Floats

QUANTILE = 0.95  # of the streams, so that a faulty one in training does not blind the monitor
FOLDS, SHRINKAGE = 4, 0.05
MARGIN, WIDE_MARGIN, LEAST_DEVIATIONS = 1.1, 1.75, 4.5
LEAST_CHANGE = 0.45  # in the log of a magnitude, or as a share of a level's bound if that is less
MOST_CHANGE = 0.75  # of that bound: a gross fault must always be able to raise an alert
RUN_MARGIN, RUN_CHANCE, LEAST_RUN, NEVER = 2.0, 1e-6, 20, 2**30


def shift_thresholds(
    distances: list[Floats], changes: list[Floats], bound: Floats, by_column: bool
) -> dict[str, Any]:
    """Each list holds samples x columns for every stream. A stream is judged by the deviations of
    the other folds' streams, as a new one will be."""
    least, most = LEAST_CHANGE * np.minimum(bound, 1), MOST_CHANGE * bound
    distance = np.maximum(_deviation(distances), least)
    folds, highest = min(FOLDS, len(changes)), []
    for fold in range(folds):
        others = [k for k in range(len(changes)) if k % folds != fold] or [0]
        usual_distance = _deviation([distances[k] for k in others])
        usual_change, residuals, usual_residual = _regression([changes[k] for k in others])
        for far, change in zip(distances[fold::folds], changes[fold::folds], strict=True):
            sign = np.sign(change) * (far > distance) * (np.abs(change) > least)
            scores = (
                far / usual_distance,
                sign * change / np.sqrt(usual_change),
                sign * (change @ residuals) / np.sqrt(usual_residual),
            )
            highest.append([each.max() for each in scores])
    far, alone, unexplained = np.quantile(highest, QUANTILE, axis=0)

    def limit(reached: float, usual: Floats) -> Floats:
        # The root is a compromise. In whole deviations, a quiet column's rare events would
        # set the limit of the noisy ones; in none, the noisy ones would set that of the quiet.
        return np.maximum(reached * np.sqrt(usual), LEAST_DEVIATIONS * usual)

    if not by_column:  # the distance alone decides
        reached = _caution(len(changes)) * MARGIN * far
        distance = np.clip(_deviation(distances) * max(reached, LEAST_DEVIATIONS), least, most)
    usual_change, residuals, usual_residual = _regression(changes)
    return {
        "distance": _rounded(distance),
        "least_change": _rounded(least),
        "change": _rounded(np.minimum(limit(WIDE_MARGIN * alone, usual_change), most)),
        "unexplained_change": _rounded(limit(MARGIN * unexplained, usual_residual)),
        "residuals": tuple(map(_rounded, residuals)),
    }


def _regression(changes: list[Floats]) -> tuple[Floats, Floats, Floats]:
    """The deviation of each column's changes, the matrix that takes away what the other columns
    predict of them, and the deviation of what is left."""
    covariance = np.mean([each.T @ each / len(each) for each in changes], axis=0, dtype=float)
    variance = np.diag(covariance) + 1e-8
    precision = np.linalg.inv((1 - SHRINKAGE) * covariance + SHRINKAGE * np.diag(variance))
    residuals = precision / np.diag(precision)
    left = np.diag(residuals.T @ covariance @ residuals).clip(min=1e-8)
    return np.sqrt(variance), residuals, np.sqrt(left)


def _deviation(streams: list[Floats]) -> Floats:
    return np.sqrt(np.mean([np.mean(each**2, axis=0) for each in streams], axis=0) + 1e-8)


def _caution(streams: int) -> float:
    """Few streams show little of what a sound one may do."""
    return 1 + 3 / streams


def _rounded(values: Floats) -> tuple[float, ...]:
    return tuple(values.astype(float).round(5).tolist())


def run_thresholds(values: Floats, sizes: Ints) -> dict[str, Any]:
    """`values` holds samples x columns for streams of these sizes, one after another."""
    fields = "usual_value", "usual_run", "other_run", "missing_run", "may_be_constant"
    by_field = zip(*(_runs(column, sizes) for column in values.T), strict=True)
    return dict(zip(fields, by_field, strict=True))


def _runs(value: Floats, sizes: Ints) -> tuple[float, int, int, int, bool]:
    begins = np.r_[True, value[1:] != value[:-1]]
    begins[sizes.cumsum() - sizes] = True
    first = np.flatnonzero(begins)
    length, value = np.diff(first, append=len(value)), value[first]
    stream = np.searchsorted(sizes.cumsum(), first, side="right")
    constant = (length == sizes[stream]) & (length >= min(LEAST_RUN, sizes.max()))
    absent = value == MISSING
    repeats = (length > 1) & ~absent
    repeated, index = np.unique(value[repeats], return_inverse=True)
    usual = float(repeated[np.bincount(index, length[repeats]).argmax()]) if repeats.any() else 0.0

    def limit(chosen: NDArray[np.bool_]) -> int:
        """Longer than nearly every stream's longest, and than chance would make one."""
        chosen = chosen & ~constant
        longest = np.zeros(len(sizes))
        np.maximum.at(longest, stream[chosen], length[chosen])
        seen = _caution(len(sizes)) * RUN_MARGIN * np.quantile(longest, QUANTILE)
        goes_on = 1 - chosen.sum() / max(length[chosen].sum(), 1)
        by_chance = np.log(RUN_CHANCE) / np.log(goes_on) if 0 < goes_on < 1 else 0
        return int(max(seen, by_chance, LEAST_RUN))

    if (constant & ~absent).sum() > len(sizes) / 2:  # it describes the stream, and is no reading
        return usual, NEVER, NEVER, limit(absent), True
    others = (value != usual) & ~absent
    return usual, limit(value == usual), limit(others), limit(absent), bool(constant.any())
