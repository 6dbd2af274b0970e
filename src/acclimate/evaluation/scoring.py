"""Scoring any predictor in one scenario, on arrays. `evaluate`, and every benchmark, ends here."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from msgspec.structs import replace

from acclimate.data.samples import Samples
from acclimate.errors import DataError, SettingError
from acclimate.evaluation import scenarios
from acclimate.evaluation.gain import paired_gain
from acclimate.evaluation.metrics import Control, Score, measure
from acclimate.evaluation.plan import Plan, starts
from acclimate.evaluation.predictor import AnyPredictor, run_plan

# Small data is shuffled until about this many answers are scored.
ENOUGH_ANSWERS, MOST_SHUFFLES = 20_000, 10


def score(
    predictor: AnyPredictor,
    samples: Samples,
    scenario: str,
    *,
    shuffles: int | None = None,
    noise: float = 0.1,
    labelled: float = 0.0,
    seed: int = 0,
) -> Score:
    """Equal streams, labels, shuffles and seed give every predictor the same orders and noise.

    `labelled` is the share of labels that a predictor is shown, each after its own answer.

    >>> class Positive:
    ...     looks_ahead = False
    ...
    ...     def predict_episodes(self, x):
    ...         return np.concatenate([x <= 0, x > 0], axis=2) * 1.0, np.ones(x.shape[:2])
    >>> x, labels = np.array([[-1.0], [1], [2], [3]]), np.array([0, 1, 1, 0])
    >>> result = score(Positive(), Samples(x, labels, {"a": np.arange(4)}), "recorded")
    >>> result.average, result.recall, result.baseline.accuracy
    (75.0, {'0': 50.0, '1': 100.0}, 50.0)
    """
    fold = predictor, samples
    return score_folds(
        [fold], scenario, shuffles=shuffles, noise=noise, labelled=labelled, seed=seed
    )


def score_folds(
    folds: Sequence[tuple[AnyPredictor, Samples]],
    scenario: str,
    *,
    shuffles: int | None = None,
    noise: float = 0.1,
    labelled: float = 0.0,
    seed: int = 0,
) -> Score:
    """One score for several predictors, each on streams of its own. All number classes alike."""
    check_settings(shuffles, noise, labelled, seed)
    chosen = scenarios.named(scenario)
    parts = [samples for _, samples in folds]
    for predictor, samples in folds:
        check_scenario(scenario, samples, labelled)
        if labelled and not getattr(predictor, "learns", False):
            raise SettingError("labelled= needs a predictor that takes labels, and sets `learns`")
    streams = [name for samples in parts for name in samples.rows_by_stream]
    if len(set(streams)) < len(streams):
        raise DataError("a stream may be scored in one fold only")
    classes = max((samples.class_names for samples in parts), key=len)
    first_stream = starts(np.array([len(samples.sizes) for samples in parts]))
    first_sample = starts(np.array([len(samples.rows) for samples in parts]))

    def run(plans: list[Plan]) -> Score:
        answers = [
            run_plan(*fold, plan, noise, labelled, seed)
            for fold, plan in zip(folds, plans, strict=True)
        ]
        for each, stream, sample in zip(answers, first_stream, first_sample, strict=True):
            each["stream"] += stream
            each["sample"] += sample
        return measure(np.concatenate(answers), streams, classes)

    shuffles = shuffles or default_shuffles(scenario, *parts)
    rng = np.random.default_rng(seed)
    plans = [
        chosen.plan(scenarios.Sampler(samples.sizes, samples.labels[samples.rows], shuffles, rng))
        for samples in parts
    ]
    result = run(plans)
    if chosen.control is None:
        return result
    control = run([scenarios.control_of(plan) for plan in plans])
    change = paired_gain(result.per_stream, control.per_stream, seed=seed)
    return replace(result, control=Control(control.average, control.worst, change))


def default_shuffles(scenario: str, *folds: Samples) -> int:
    chosen = scenarios.named(scenario)
    # Every noisy sample goes through the backbone again, which costs far more than the rest.
    if not chosen.shuffled or (chosen.corrupts and folds[0].has_backbone):
        return 1
    return min(ceil(ENOUGH_ANSWERS / sum(len(each.rows) for each in folds)), MOST_SHUFFLES)


def why_unusable(scenario: str, samples: Samples, labelled: float = 0.0) -> str | None:
    """Why this scenario would mean nothing on these samples, if so."""
    chosen = scenarios.named(scenario)
    if chosen.crosses_streams and len(samples.sizes) < 2:
        return "needs at least two streams, and the data has one"
    if chosen.corrupts and samples.numeric == 0:
        return "puts noise on numeric columns, and the samples have none"
    if chosen.repeats and labelled:
        return "repeats its samples, so a label would be shown before its own sample's answer"
    return None


def check_scenario(scenario: str, samples: Samples, labelled: float = 0.0) -> None:
    if reason := why_unusable(scenario, samples, labelled):
        raise DataError(f"the scenario {scenario!r} {reason}")


def check_settings(shuffles: int | None, noise: float, labelled: float, seed: int) -> None:
    if shuffles is not None and shuffles < 1:
        raise SettingError(f"shuffles must be at least 1, not {shuffles}")
    for name, share in ("noise", noise), ("labelled", labelled):
        if not 0 <= share <= 1:
            raise SettingError(f"{name} is a fraction between 0 and 1, not {share}")
    if seed < 0:
        raise SettingError(f"the seed must be 0 or more, not {seed}")
