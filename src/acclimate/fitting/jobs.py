"""`fit` and `assess`."""

import logging
from os import PathLike
from pathlib import Path
from typing import Any

from torch import nn

from acclimate.data import Dataset, read, read_for
from acclimate.data.dataset import labels_of
from acclimate.errors import DataError, SettingError
from acclimate.fitting.assessment import Assessment
from acclimate.fitting.choice import cross_validate, fit_one, fit_the_better
from acclimate.fitting.settings import Settings
from acclimate.fitting.trial import (
    ADAPTIVE,
    CUMSUM,
    FEWEST_STREAMS,
    NORMALISED,
    STATIC,
    CrossValidation,
)
from acclimate.fitting.workshop import Workshop
from acclimate.model import Model
from acclimate.nn import METHODS
from acclimate.training.launch import joined
from acclimate.training.progress import duration, progress
from acclimate.training.ranks import Ranks

log = logging.getLogger(__name__)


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
            return fit_the_better(workshop, checks)
        return fit_one(workshop, method, checks)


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
            return cross_validate(plan, advance)


def _dataset(data: Any) -> Dataset:
    return data if isinstance(data, Dataset) else read(data)


def _check_alike(ranks: Ranks, method: str, data: Dataset, checks: Dataset | None = None) -> None:
    """Ranks that took different turns would wait for each other, and say nothing."""

    def outline(each: Dataset | None) -> Any:
        return each and (each.schema, each.streams.tolist(), labels_of(each))

    if ranks.size > 1:
        ranks.agree(method=method, data=outline(data), validation=outline(checks))
