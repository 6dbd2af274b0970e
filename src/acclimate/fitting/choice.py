"""Training the model that `fit` returns: the method asked for, or the one that `auto` chooses."""

import logging
from typing import Any

import numpy as np
from msgspec.structs import replace

from acclimate.data import Dataset
from acclimate.fitting.assessment import Assessment, judge
from acclimate.fitting.trial import ADAPTIVE, FEWEST_STREAMS, STATIC, CrossValidation, Trial
from acclimate.fitting.workshop import RowsByStream, Workshop
from acclimate.messages import listed, natural_sorted
from acclimate.model import Model
from acclimate.training.progress import Advance, progress

log = logging.getLogger(__name__)

HELD_OUT_SHARE, MOST_HELD_OUT, FEWEST_HELD_OUT, RARE_CLASS = 0.03, 1000, 20, 20


def fit_the_better(workshop: Workshop, checks: Dataset | None) -> Model:
    if checks is not None:
        unseen = checks.take([stream not in workshop.streams for stream in checks.streams])
        if len(set(unseen.streams)) >= FEWEST_STREAMS:
            return _choose_on(workshop, unseen)
    if len(workshop.streams) < FEWEST_STREAMS:
        reason = f"It takes {FEWEST_STREAMS} streams to test whether adapting helps."
        return _chosen(fit_one(workshop, STATIC, checks), reason)
    return _cross_validate_and_refit(workshop, checks)


def fit_one(workshop: Workshop, method: str, checks: Dataset | None) -> Model:
    _warn_of_overlap(workshop, checks)
    training, held_out = (workshop.streams, {}) if checks else _hold_out_samples(workshop)
    fold = workshop.fold(training)
    validation = fold.samples(held_out) if held_out else None
    validation = workshop.other_samples(fold, checks) if checks else validation
    with progress(workshop.recipe.steps) as advance:
        return workshop.train(fold, method, advance, validation=validation)


def _warn_of_overlap(workshop: Workshop, checks: Dataset | None) -> None:
    streams = set(checks.streams) if checks else set()
    if shared := natural_sorted(streams & workshop.streams.keys()):
        log.warning(
            "warning: the training data also has %d of the %d validation streams (%s), so the "
            "validation accuracy may be higher than new streams will score",
            *(len(shared), len(streams), listed(shared, 3)),
        )


def _hold_out_samples(workshop: Workshop) -> tuple[RowsByStream, RowsByStream]:
    """A few samples of each stream, so that the model still learns from every stream and class."""
    rng = np.random.default_rng(workshop.settings.seed)
    labels = workshop.targets(workshop.data)
    chosen = rng.random(len(labels)) < min(HELD_OUT_SHARE, MOST_HELD_OUT / len(labels))
    chosen &= np.bincount(labels)[labels] >= RARE_CLASS
    chosen[[rows[0] for rows in workshop.streams.values()]] = False
    if chosen.sum() < FEWEST_HELD_OUT:
        return workshop.streams, {}
    streams = workshop.streams.items()
    return (
        {name: rows[~chosen[rows]] for name, rows in streams},
        {name: rows[chosen[rows]] for name, rows in streams if chosen[rows].any()},
    )


def _choose_on(workshop: Workshop, checks: Dataset) -> Model:
    fold = workshop.fold(workshop.streams)
    validation = workshop.other_samples(fold, checks)
    recipe = workshop.recipe
    with progress(2 * recipe.steps) as advance:
        models = {
            method: workshop.train(fold, method, advance, validation=validation)
            for method in (ADAPTIVE, STATIC)
        }

    def assessed() -> Assessment:
        trial = Trial(checks.schema.time is not None, workshop.settings.seed)
        trial.add(models, validation, models[ADAPTIVE])
        return judge(trial, folds=1, steps=recipe.steps, augmented=recipe.augment)

    result = workshop.ranks.first(assessed)
    return _chosen(models[_winner(result)], result.reason, result)


def _cross_validate_and_refit(workshop: Workshop, checks: Dataset | None) -> Model:
    _warn_of_overlap(workshop, checks)
    plan, recipe = CrossValidation(workshop, (ADAPTIVE, STATIC)), workshop.recipe
    with progress(plan.total_steps + recipe.steps) as advance:
        result = cross_validate(plan, advance)
        fold = workshop.fold(workshop.streams)
        validation = workshop.other_samples(fold, checks) if checks else None
        model = workshop.train(fold, _winner(result), advance, validation=validation)
    return _chosen(model, result.reason, result)


def cross_validate(plan: CrossValidation, advance: Advance) -> Assessment:
    trial, augmented = plan.run(advance), plan.workshop.settings.augment
    return plan.workshop.ranks.first(
        lambda: judge(trial, folds=len(plan.folds), steps=plan.steps, augmented=augmented)
    )


def _winner(result: Assessment) -> str:
    return ADAPTIVE if result.verdict == "helps" else STATIC


def _chosen(model: Model, reason: str, result: Assessment | None = None) -> Model:
    """Say which model `auto` chose and why, now and in its manifest."""
    name = "static twin" if model.manifest.method == STATIC else "adaptive model"
    log.info("Chose the %s. %s", name, reason)
    choice: dict[str, Any] = {"reason": reason}
    if result:
        choice |= {
            "verdict": result.verdict,
            "gain": result.gain,
            "interval": list(result.interval),
        }
        choice["held_out"] = {name: entry.average for name, entry in result.methods.items()}
    training = model.manifest.training | {"choice": choice}
    return Model(replace(model.manifest, training=training), model.parts)
