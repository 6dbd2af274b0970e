"""`fit` and `assess`."""

import logging
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from torch import nn

from acclimate.data import Dataset, read, read_for
from acclimate.errors import DataError, SettingError
from acclimate.fitting.assessment import Assessment, judge
from acclimate.fitting.settings import Settings, labels_of
from acclimate.fitting.trial import (
    ADAPTIVE,
    CUMSUM,
    FEWEST_STREAMS,
    NORMALISED,
    STATIC,
    CrossValidation,
    Trial,
)
from acclimate.fitting.workshop import Streams, Workshop
from acclimate.method import METHODS
from acclimate.model import Model
from acclimate.training.launch import joined
from acclimate.training.progress import Advance, duration, progress
from acclimate.training.ranks import Ranks

log = logging.getLogger(__name__)

HELD_OUT_SHARE, MOST_HELD_OUT, FEWEST_HELD_OUT, RARE_CLASS = 0.03, 1000, 20, 20


def fit(
    data: Any,
    *,
    method: str = "auto",
    seed: int = 0,
    steps: int | None = None,
    preset: str = "fast",
    validation: Any = None,
    augment: bool = True,
    encoder: nn.Module | None = None,
    backbone: str | None = None,
    includes_current: bool = False,
    device: str | None = None,
    checkpoints: str | PathLike[str] | None = None,
) -> Model:
    """Learn from labelled streams: a `Dataset`, or anything that `read` takes without options.

    `auto` gives the adaptive model if held-out streams show that it is ahead, else its static
    twin. A call that was interrupted goes on from the folder `checkpoints`, if it was given one.
    Under torchrun every rank must make the same call, and each gets the same model.
    """
    settings = Settings(
        seed=seed,
        steps=steps,
        preset=preset,
        augment=augment,
        encoder=encoder,
        backbone=backbone,
        includes_current=includes_current,
        device=device,
        checkpoints=None if checkpoints is None else Path(checkpoints),
    )
    with joined() as ranks:
        if method != "auto" and method not in METHODS:
            raise SettingError(f"the method is one of auto, {', '.join(METHODS)}, not {method!r}")
        dataset = _dataset(data)
        checks = None if validation is None else read_for(dataset.schema, validation, labelled=True)
        _check_alike(ranks, method, dataset, checks)
        workshop = Workshop(dataset, settings, ranks)
        if method == "auto":
            return _fit_the_better(workshop, checks)
        return _fit_one(workshop, method, checks)


def assess(
    data: Any,
    *,
    seed: int = 0,
    steps: int | None = None,
    augment: bool = True,
    encoder: nn.Module | None = None,
    backbone: str | None = None,
    device: str | None = None,
) -> Assessment:
    """Cross-validate over streams, and say whether adapting helps. `steps` is for each training."""
    settings = Settings(
        seed=seed, steps=steps, augment=augment, encoder=encoder, backbone=backbone, device=device
    )
    with joined() as ranks:
        dataset = _dataset(data)
        if (streams := len(set(dataset.streams))) < FEWEST_STREAMS:
            raise DataError(
                f"{dataset.source}: it takes {FEWEST_STREAMS} streams to test whether adapting "
                f"helps, and {dataset.schema.stream!r} has {streams}"
            )
        _check_alike(ranks, "assess", dataset)
        methods = ADAPTIVE, STATIC, CUMSUM, NORMALISED
        plan = CrossValidation(Workshop(dataset, settings, ranks), methods, steps)
        log.info(
            "This will take about %s: %d folds of %d models, %d steps each.",
            duration(1.25 * plan.total_steps * plan.seconds_a_step()),  # scoring adds a quarter
            *(len(plan.folds), len(plan.methods), plan.steps),
        )
        with progress(plan.total_steps) as advance:
            return _cross_validate(plan, advance)


def _dataset(data: Any) -> Dataset:
    return data if isinstance(data, Dataset) else read(data)


def _check_alike(ranks: Ranks, method: str, data: Dataset, checks: Dataset | None = None) -> None:
    """Ranks that took different turns would wait for each other, and say nothing."""

    def outline(each: Dataset | None) -> Any:
        return each and (each.schema, each.streams.tolist(), labels_of(each))

    if ranks.size > 1:
        ranks.agree(method=method, data=outline(data), validation=outline(checks))


def _fit_the_better(workshop: Workshop, checks: Dataset | None) -> Model:
    if checks is not None:
        unseen = checks.take([stream not in workshop.streams for stream in checks.streams])
        if len(set(unseen.streams)) >= FEWEST_STREAMS:
            return _choose_on(workshop, unseen)
    if len(workshop.streams) < FEWEST_STREAMS:
        reason = f"It takes {FEWEST_STREAMS} streams to test whether adapting helps."
        return _chosen(_fit_one(workshop, STATIC, checks), reason)
    return _cross_validate_and_refit(workshop, checks)


def _fit_one(workshop: Workshop, method: str, checks: Dataset | None) -> Model:
    training, held_out = (workshop.streams, {}) if checks else _hold_out_samples(workshop)
    fold = workshop.fold(training)
    validation = fold.samples(held_out) if held_out else None
    validation = workshop.other_samples(fold, checks) if checks else validation
    with progress(workshop.recipe.steps) as advance:
        return workshop.train(fold, method, advance, validation=validation)


def _hold_out_samples(workshop: Workshop) -> tuple[Streams, Streams]:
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
    plan, recipe = CrossValidation(workshop, (ADAPTIVE, STATIC)), workshop.recipe
    with progress(plan.total_steps + recipe.steps) as advance:
        result = _cross_validate(plan, advance)
        fold = workshop.fold(workshop.streams)
        validation = workshop.other_samples(fold, checks) if checks else None
        model = workshop.train(fold, _winner(result), advance, validation=validation)
    return _chosen(model, result.reason, result)


def _cross_validate(plan: CrossValidation, advance: Advance) -> Assessment:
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
