"""Training the model that `fit` returns: the method asked for, or the one that `auto` chooses."""

import logging
from typing import Any

import numpy as np
from msgspec.structs import replace

from acclimate.data import Dataset
from acclimate.messages import listed, natural_sorted
from acclimate.model import Model
from acclimate.training import distributed
from acclimate.training.assessment import Assessment, judge
from acclimate.training.config import TrainConfig
from acclimate.training.cross_validation import (
    ADAPTIVE,
    FEWEST_STREAMS,
    STATIC,
    CrossValidation,
    HeldOut,
    train_model,
)
from acclimate.training.prepared import PreparedData, RowsByStream
from acclimate.training.progress import Advance, progress

log = logging.getLogger(__name__)

HELD_OUT_SHARE, MOST_HELD_OUT, FEWEST_HELD_OUT, RARE_CLASS = 0.03, 1000, 20, 20
HOLD_OUT_KEY = 0x686F6C64  # users draw their own data from `default_rng(seed)`


def fit_the_better(data: PreparedData, config: TrainConfig, checks: Dataset | None) -> Model:
    if checks is not None:
        unseen = checks.take([stream not in data.streams for stream in checks.streams])
        if len(set(unseen.streams)) >= FEWEST_STREAMS:
            return _choose_on(data, config, unseen)
    if len(data.streams) < FEWEST_STREAMS:
        reason = f"It takes {FEWEST_STREAMS} streams to test whether adapting helps."
        return _chosen(fit_one(data, config, STATIC, checks), reason)
    return _cross_validate_and_refit(data, config, checks)


def fit_one(data: PreparedData, config: TrainConfig, method: str, checks: Dataset | None) -> Model:
    _warn_of_overlap(data, checks)
    training, held_out = (data.streams, {}) if checks else _hold_out_samples(data, config.seed)
    validation = data.samples(held_out) if held_out else None
    validation = data.prepare(checks) if checks else validation
    return train_model(data, data.samples(training), method, config, validation)


def _warn_of_overlap(data: PreparedData, checks: Dataset | None) -> None:
    streams = set(checks.streams) if checks else set()
    if shared := natural_sorted(streams & data.streams.keys()):
        log.warning(
            "warning: the training data also has %d of the %d validation streams (%s), so the "
            "validation accuracy may be higher than new streams will score",
            *(len(shared), len(streams), listed(shared, 3)),
        )


def _hold_out_samples(data: PreparedData, seed: int) -> tuple[RowsByStream, RowsByStream]:
    """A few samples of each stream, so that the model still learns from every stream and class."""
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[HOLD_OUT_KEY]))
    labels = data.samples().labels
    chosen = rng.random(len(labels)) < min(HELD_OUT_SHARE, MOST_HELD_OUT / len(labels))
    chosen &= np.bincount(labels)[labels] >= RARE_CLASS
    chosen[[rows[0] for rows in data.streams.values()]] = False
    if chosen.sum() < FEWEST_HELD_OUT:
        return data.streams, {}
    streams = data.streams.items()
    return (
        {name: rows[~chosen[rows]] for name, rows in streams},
        {name: rows[chosen[rows]] for name, rows in streams if chosen[rows].any()},
    )


def _choose_on(data: PreparedData, config: TrainConfig, checks: Dataset) -> Model:
    validation, steps = data.prepare(checks), config.steps or 0
    with progress(2 * steps) as advance:
        models = {
            method: train_model(data, data.samples(), method, config, validation, advance)
            for method in (ADAPTIVE, STATIC)
        }

    def assessed() -> Assessment:
        scores = HeldOut(checks.schema.time is not None, config.seed)
        scores.add(models, validation, models[ADAPTIVE])
        return judge(scores, folds=1, steps=steps, augmented=config.augment)

    result = distributed.on_main(assessed)
    return _chosen(models[_winner(result)], result.reason, result)


def _cross_validate_and_refit(
    data: PreparedData, config: TrainConfig, checks: Dataset | None
) -> Model:
    _warn_of_overlap(data, checks)
    plan = CrossValidation(data, config, (ADAPTIVE, STATIC))
    with progress(plan.total_steps + (config.steps or 0)) as advance:
        result = cross_validate(plan, advance)
        validation = data.prepare(checks) if checks else None
        model = train_model(data, data.samples(), _winner(result), config, validation, advance)
    return _chosen(model, result.reason, result)


def cross_validate(plan: CrossValidation, advance: Advance) -> Assessment:
    scores, augmented = plan.run(advance), plan.config.augment
    return distributed.on_main(
        lambda: judge(scores, folds=len(plan.folds), steps=plan.steps, augmented=augmented)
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
