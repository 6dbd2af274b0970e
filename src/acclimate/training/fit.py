"""`fit` and `assess`."""

import logging
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from torch import nn

from acclimate.data import Dataset, read, read_for
from acclimate.data.dataset import labels_of
from acclimate.errors import DataError, SettingError
from acclimate.model import Model
from acclimate.training import distributed
from acclimate.training.assessment import Assessment
from acclimate.training.config import TrainConfig
from acclimate.training.cross_validation import (
    ADAPTIVE,
    CUMSUM,
    FEWEST_STREAMS,
    NORMALISED,
    STATIC,
    CrossValidation,
)
from acclimate.training.prepared import PreparedData
from acclimate.training.progress import duration, progress
from acclimate.training.selection import cross_validate, fit_one, fit_the_better
from acclimate.training.shapes import steps_for
from acclimate.training.trainer import METHODS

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
    with distributed.joined():
        if method != "auto" and method not in METHODS:
            raise SettingError(f"the method is one of auto, {', '.join(METHODS)}, not {method!r}")
        dataset, checks = _dataset(data), None
        if validation is not None:
            checks = read_for(dataset.schema, validation, labelled=True).labelled()
        config = TrainConfig.of(
            preset,
            timed=dataset.schema.time is not None,
            seed=seed,
            steps=steps,
            augment=augment,
            encoder=encoder,
            includes_current=includes_current,
            device=device,
            checkpoints=None if checkpoints is None else Path(checkpoints),
        )
        _check_alike(dataset, checks, method=method, backbone=backbone)
        prepared = PreparedData(dataset, backbone=backbone, own_encoder=encoder is not None)
        shape = prepared.samples().x.shape[1:]
        config = replace(config, steps=steps_for(config, len(dataset), shape))
        if method == "auto":
            return fit_the_better(prepared, config, checks)
        return fit_one(prepared, config, method, checks)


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
    with distributed.joined():
        dataset = _dataset(data)
        if (streams := len(set(dataset.streams))) < FEWEST_STREAMS:
            raise DataError(
                f"{dataset.source}: it takes {FEWEST_STREAMS} streams to test whether adapting "
                f"helps, and {dataset.schema.stream!r} has {streams}"
            )
        config = TrainConfig.of(
            timed=dataset.schema.time is not None,
            seed=seed,
            steps=steps,
            augment=augment,
            encoder=encoder,
            device=device,
        )
        _check_alike(dataset, None, method="assess", backbone=backbone)
        prepared = PreparedData(dataset, backbone=backbone, own_encoder=encoder is not None)
        methods = ADAPTIVE, STATIC, CUMSUM, NORMALISED
        plan = CrossValidation(prepared, config, methods, steps)
        log.info(
            "This will take about %s: %d folds of %d models, %d steps each.",
            duration(1.25 * plan.total_steps * plan.seconds_a_step()),  # scoring adds a quarter
            *(len(plan.folds), len(plan.methods), plan.steps),
        )
        with progress(plan.total_steps) as advance:
            return cross_validate(plan, advance)


def _dataset(data: Any) -> Dataset:
    return (data if isinstance(data, Dataset) else read(data)).labelled()


def _check_alike(data: Dataset, checks: Dataset | None, **options: Any) -> None:
    """Ranks that took different turns would wait for each other, and say nothing."""

    def outline(each: Dataset | None) -> Any:
        return each and (each.schema, each.streams.tolist(), labels_of(each))

    if distributed.size() > 1:
        distributed.agree(data=outline(data), validation=outline(checks), **options)
