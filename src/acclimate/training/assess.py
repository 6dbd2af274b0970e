"""`assess`."""

import logging
from typing import Any

from torch import nn

from acclimate.errors import DataError
from acclimate.training import distributed
from acclimate.training.assessment import Assessment, judge
from acclimate.training.config import TrainConfig
from acclimate.training.cross_validation import (
    ADAPTIVE,
    CUMSUM,
    FEWEST_STREAMS,
    NORMALISED,
    STATIC,
    CrossValidation,
)
from acclimate.training.fit import check_alike, labelled_dataset
from acclimate.training.prepared import PreparedData
from acclimate.training.progress import Advance, duration, progress

log = logging.getLogger(__name__)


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
        dataset = labelled_dataset(data)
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
        check_alike(dataset, None, method="assess", backbone=backbone)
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


def cross_validate(plan: CrossValidation, advance: Advance) -> Assessment:
    scores, augmented = plan.run(advance), plan.config.augment
    return distributed.on_main(
        lambda: judge(scores, folds=len(plan.folds), steps=plan.steps, augmented=augmented)
    )
