"""Scoring any predictor in one scenario, on arrays. `evaluate`, and every benchmark, ends here."""

from math import ceil

import numpy as np
from msgspec.structs import replace

from acclimate.data.samples import Samples
from acclimate.errors import DataError, SettingError
from acclimate.evaluation import scenarios
from acclimate.evaluation.batching import run_plan
from acclimate.evaluation.gain import paired_gain
from acclimate.evaluation.metrics import Control, Score, measure
from acclimate.evaluation.plan import Plan
from acclimate.evaluation.predictor import Predictor

# Small data is shuffled until about this many answers are scored.
ENOUGH_ANSWERS, MOST_SHUFFLES = 20_000, 10


def score(
    predictor: Predictor,
    samples: Samples,
    scenario: str,
    *,
    shuffles: int | None = None,
    noise: float = 0.1,
    seed: int = 0,
) -> Score:
    """Equal streams, labels, shuffles and seed give every predictor the same orders and noise."""
    check_settings(shuffles, noise, seed)
    chosen = scenarios.named(scenario)
    check_scenario(scenario, samples)
    sampler = scenarios.Sampler(
        samples.sizes,
        samples.labels[samples.rows],
        shuffles or default_shuffles(scenario, samples),
        np.random.default_rng(seed),
    )

    def run(plan: Plan) -> Score:
        answers = run_plan(predictor, samples, plan, noise, seed)
        return measure(plan, answers, sampler.stream_of(plan.sample), list(samples.rows_by_stream))

    plan = chosen.plan(sampler)
    result = run(plan)
    if chosen.control is None:
        return result
    control = run(scenarios.control_of(plan))
    change = paired_gain(result.per_stream, control.per_stream, seed=seed)
    return replace(result, control=Control(control.average, control.worst, change))


def default_shuffles(scenario: str, samples: Samples) -> int:
    chosen = scenarios.named(scenario)
    # Every noisy sample goes through the backbone again, which costs far more than the rest.
    if not chosen.shuffled or (chosen.corrupts and samples.has_backbone):
        return 1
    return min(ceil(ENOUGH_ANSWERS / len(samples.rows)), MOST_SHUFFLES)


def why_unusable(scenario: str, samples: Samples) -> str | None:
    """Why this scenario would mean nothing on these samples, if so."""
    chosen = scenarios.named(scenario)
    if chosen.crosses_streams and len(samples.sizes) < 2:
        return "needs at least two streams, and the data has one"
    if chosen.corrupts and samples.numeric == 0:
        return "puts noise on numeric columns, and the table has none"
    return None


def check_scenario(scenario: str, samples: Samples) -> None:
    if reason := why_unusable(scenario, samples):
        raise DataError(f"the scenario {scenario!r} {reason}")


def check_settings(shuffles: int | None, noise: float, seed: int) -> None:
    if shuffles is not None and shuffles < 1:
        raise SettingError(f"shuffles must be at least 1, not {shuffles}")
    if not 0 <= noise <= 1:
        raise SettingError(f"noise is a fraction between 0 and 1, not {noise}")
    if seed < 0:
        raise SettingError(f"the seed must be 0 or more, not {seed}")
