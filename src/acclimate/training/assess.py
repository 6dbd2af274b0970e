"""`assess`: the whole of `fit`, and its rivals, cross-validated over streams."""

import logging
import time
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from acclimate.adapters.predictors import CANDIDATES
from acclimate.errors import DataError
from acclimate.evaluation.predictor import AnyPredictor
from acclimate.nn.health import fit_monitor
from acclimate.training import distributed
from acclimate.training.assessment import METHODS, Assessment, Fold, judge
from acclimate.training.backbone import choose_backbone
from acclimate.training.baselines import GivenScores
from acclimate.training.config import TrainConfig
from acclimate.training.ensemble import NETWORKS, EnsembleTrainer
from acclimate.training.fit import check_alike, labelled_dataset
from acclimate.training.prepared import PreparedData, RowsByStream
from acclimate.training.progress import Advance, duration, progress
from acclimate.training.scores import warn_if_in_sample
from acclimate.training.selection import FOLDS, Selection
from acclimate.training.shapes import steps_for
from acclimate.training.trainer import Trainer

log = logging.getLogger(__name__)

FEWEST_STREAMS = 4  # two folds of two, so that each held-out stream has another to swap with
MOST_FOLDS = 4
FEWEST_STEPS = {1: 150, 2: 250, 3: 150}  # by the dimensions of a sample
SINGLE_NETWORKS = "uncertainty", "cumsum", "normalised"
TIMED_ROWS, TIMED_STEPS, SECONDS_A_FOLD = 3000, 6, 3  # the last to blend and export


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
    """Say whether adapting helps, by scoring what `fit` would ship on streams that it never saw.

    `steps` is for each network.

    >>> rng = np.random.default_rng(0)
    >>> label, stream = rng.integers(2, size=200), np.arange(200) % 4
    >>> x = rng.normal(size=(200, 2)) + (3 * label + stream)[:, None]
    >>> result = assess({"x": x, "label": label, "stream": stream}, steps=2)
    >>> result.methods["blend"].log_loss < result.methods["swapped"].log_loss
    True
    """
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
        backbone = choose_backbone(dataset, backbone, encoder is not None)
        prepared = PreparedData(dataset, backbone=backbone, own_encoder=encoder is not None)
        warn_if_in_sample(prepared.samples(), prepared.preprocessor.score_count)
        plan = CrossValidation(prepared, config)
        log.info(
            "This will take about %s: %d folds of streams, and %d steps for each network.",
            *(duration(plan.estimate_seconds()), len(plan.splits), plan.steps),
        )
        return plan.run()


class CrossValidation:
    """Every stream is held out once, from the scales, the predictors, the blend and the memory.

    Under torchrun every rank makes the same calls.
    """

    def __init__(
        self, data: PreparedData, config: TrainConfig, methods: Collection[str] = METHODS
    ) -> None:
        samples = data.samples()
        whole = steps_for(config, len(samples.rows), samples.x.shape[1:])
        shortened = min(whole, max(whole // 4, FEWEST_STEPS[samples.x.ndim - 1]))
        self.data, self.methods, self.steps = data, methods, config.steps or shortened
        monitor, _ = fit_monitor(samples, data.preprocessor, offset=0)
        self.trainer = EnsembleTrainer(data, replace(config, steps=self.steps), monitor.state_size)
        self.candidates = self.trainer.candidates(twin=True)
        self.splits = _dealt(data.streams, config.seed)

        self.networks = [name for name in NETWORKS if name in self.candidates]
        reused = {NETWORKS[name] for name in self.networks}
        self.singles = [name for name in SINGLE_NETWORKS if name in set(methods) - reused]
        self.total = sum(
            self._selection(data, training).total + len(self.singles) * self.steps
            for training, _ in self.splits
        )

    def estimate_seconds(self) -> float:
        """From the time that a few steps take, and the predictors on a few rows."""
        count, marks = len(self.data.data), []
        share = min(TIMED_ROWS / count, 1)
        few = {name: rows[: int(share * len(rows)) + 1] for name, rows in self.data.streams.items()}
        networks = self.trainer.networks(
            few, ["network"], TIMED_STEPS, lambda *_: marks.append(time.perf_counter())
        )
        self.trainer.fit(few, self.trainer.candidates(), networks)
        fitting = (time.perf_counter() - marks[-1]) / share
        training = self.total * float(np.median(np.diff(marks)))
        return 1.25 * (training + len(self.splits) * (FOLDS * fitting + SECONDS_A_FOLD))

    def run(self) -> Assessment:
        folds = []
        with progress(self.total) as advance:
            for k, (training, held_out) in enumerate(self.splits, 1):

                def advance_fold(doing: str, units: int, k: int = k) -> None:
                    advance(f"Fold {k} of {len(self.splits)}: {doing.partition(',')[0]}", units)

                data = self.data.refitted(training)
                predictors = self._predictors(data, training, advance_fold)
                folds.append(Fold(predictors, data.samples(held_out)))
            advance("Scoring", 0)
            timed, config = self.trainer.timed, self.trainer.config
            return distributed.on_main(lambda: judge(folds, timed, config))

    def _selection(self, data: PreparedData, streams: RowsByStream) -> Selection:
        return Selection(replace(self.trainer, data=data), streams, self.candidates, self.steps)

    def _predictors(
        self, data: PreparedData, streams: RowsByStream, advance: Advance
    ) -> dict[str, AnyPredictor]:
        selection = self._selection(data, streams)
        selection.cross_validate(advance)
        static = [name for name in self.candidates if CANDIDATES[name].static]
        members = {"blend": self.trainer.candidates(), "static": static} | {
            method: [name]
            for method, name in [("trees", "static trees"), ("linear", "static linear")]
            if name in static and method in self.methods
        }
        choices = {
            method: selection.choose(names, memory=method == "blend")
            for method, names in members.items()
        }
        used = {name for choice in choices.values() for name in choice.weights}
        ensemble = selection.refit(sorted(used.union(self.networks)), advance)

        modules: dict[str, nn.Module] = {
            method: selection.assemble(ensemble, choice) for method, choice in choices.items()
        }
        if "network" in self.networks:
            modules["uncertainty"] = ensemble.networks["network"]
        trainer = Trainer(data.samples(streams), len(data.labels), self.trainer.config)
        modules |= {method: trainer.fit(method, advance=advance) for method in self.singles}
        predictors: dict[str, AnyPredictor] = {
            method: data.to_model(module, method=method, training={})
            for method, module in modules.items()
        }
        if "scores" in self.candidates:
            predictors["scores"] = GivenScores(len(data.labels))
        return predictors


def _dealt(streams: RowsByStream, seed: int) -> list[tuple[RowsByStream, RowsByStream]]:
    """Training and held-out streams, dealt from the largest down into folds of like size.

    `GroupKFold` would leave a large stream alone in its fold, with none to swap with.
    """
    names = np.random.default_rng(seed).permutation(np.array(list(streams), object))
    count = min(MOST_FOLDS, len(names) // 2)
    ranked = sorted(names, key=lambda name: -len(streams[name]))
    fold_of = {name: k % count for k, name in enumerate(ranked)}
    return [
        (
            {name: rows for name, rows in streams.items() if fold_of[name] != fold},
            {name: rows for name, rows in streams.items() if fold_of[name] == fold},
        )
        for fold in range(count)
    ]
