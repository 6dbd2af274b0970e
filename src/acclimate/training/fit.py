"""`fit`."""

import logging
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from acclimate.adapters.wrappers import Balanced, Monitored
from acclimate.data import Dataset, read, read_for
from acclimate.data.dataset import labels_of
from acclimate.errors import SettingError
from acclimate.evaluation import score
from acclimate.messages import listed, natural_sorted
from acclimate.model import Model
from acclimate.nn.health import fit_monitor
from acclimate.training import distributed
from acclimate.training.backbone import choose_backbone
from acclimate.training.config import TrainConfig
from acclimate.training.ensemble import EnsembleTrainer
from acclimate.training.prepared import PreparedData, RowsByStream
from acclimate.training.progress import progress
from acclimate.training.scores import warn_if_in_sample
from acclimate.training.selection import Selection
from acclimate.training.shapes import steps_for
from acclimate.training.trainer import METHODS, Trainer

log = logging.getLogger(__name__)

HELD_OUT_SHARE, MOST_HELD_OUT, FEWEST_HELD_OUT, RARE_CLASS = 0.03, 1000, 20, 20
HOLD_OUT_KEY = 0x686F6C64  # users draw their own data from `default_rng(seed)`


def fit(
    data: Any,
    *,
    method: str = "auto",
    balanced: bool = False,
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

    `auto` gives a blend of predictors, weighted by how they did on held-out streams, with a class
    memory that also learns from labels. Any other method gives one network. Photographs and text
    get a pretrained `backbone` unless another, or "none", is named. A call that was interrupted
    goes on from the folder `checkpoints`, if it was given one. Under torchrun every rank must make
    the same call, and each gets the same model.

    >>> rng = np.random.default_rng(0)
    >>> label, stream = rng.integers(2, size=300), np.arange(300) % 6
    >>> x = rng.normal(size=(300, 2)) + (3 * label + 2 * stream)[:, None]
    >>> scores = fit({"x": x, "label": label, "stream": stream}).manifest.training["held_out"]
    >>> scores["blend"]["accuracy"] > scores["static"]["accuracy"] + 10
    True
    """
    with distributed.joined():
        if method != "auto" and method not in METHODS:
            raise SettingError(f"the method is one of auto, {', '.join(METHODS)}, not {method!r}")
        dataset, checks = labelled_dataset(data), None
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
        check_alike(dataset, checks, method=method, balanced=balanced, backbone=backbone)
        backbone = choose_backbone(dataset, backbone, encoder is not None or preset == "paper")
        prepared = PreparedData(dataset, backbone=backbone, own_encoder=encoder is not None)
        shape = prepared.samples().x.shape[1:]
        config = replace(config, steps=steps_for(config, len(dataset), shape))
        _warn_of_overlap(prepared, checks)
        warn_if_in_sample(prepared.samples(), prepared.preprocessor.score_count)
        if method == "auto":
            return _fit_blend(prepared, config, balanced, checks)
        return _fit_network(prepared, config, method, balanced, checks)


def _fit_blend(
    data: PreparedData, config: TrainConfig, balanced: bool, checks: Dataset | None
) -> Model:
    samples = data.samples()
    monitor, health = fit_monitor(samples, data.preprocessor, offset=0)
    trainer = EnsembleTrainer(data, config, reserved_state=monitor.state_size)
    selection = Selection(trainer, data.streams, trainer.candidates(), config.steps or 0)
    with progress(selection.total) as advance:
        selection.cross_validate(advance)
        choice = selection.choose(selection.names)
        ensemble = selection.refit(list(choice.weights), advance)

    blend = selection.assemble(ensemble, choice)
    step = Monitored(_balanced(blend, data) if balanced else blend, monitor, len(data.labels))
    record: dict[str, Any] = {
        "seed": config.seed,
        "steps": config.steps,
        "augmented": config.augment and bool(ensemble.networks),
        "streams": len(samples.sizes),
        "samples": len(samples.rows),
        "balanced": balanced,
        "predictors": {name: weight for name, (weight, _) in choice.weights.items() if weight},
        "memory": dict(zip(["without_labels", "with_labels"], blend.strengths, strict=True)),
        "held_out": choice.held_out,
        "validation": [],
    } | ({"ranks": distributed.size()} if distributed.size() > 1 else {})
    method = "blend" if choice.adapts else "static"
    model = data.to_model(step, method=method, preset=config.preset, training=record, health=health)
    if checks:
        result = score(model, data.prepare(checks), "recorded" if trainer.timed else "clean")
        scores = {"average": result.average, "worst": result.worst, "log_loss": result.log_loss}
        model.manifest.training["validation"] = [{"step": config.steps, **scores, "kept": True}]
    return model


def _fit_network(
    data: PreparedData, config: TrainConfig, method: str, balanced: bool, checks: Dataset | None
) -> Model:
    training, held_out = (data.streams, {}) if checks else _hold_out_samples(data, config.seed)
    validation = data.samples(held_out) if held_out else None
    validation = data.prepare(checks) if checks else validation
    network = Trainer(data.samples(training), len(data.labels), config).fit(method, validation)
    step = _balanced(network, data) if balanced else network
    record = network.record | {"balanced": balanced}
    return data.to_model(step, method=method, preset=config.preset, training=record)


def _balanced(step: nn.Module, data: PreparedData) -> Balanced:
    """Training counts a stream by the root of its size, and so do these shares of the classes."""
    samples = data.samples()
    shares = np.bincount(samples.labels[samples.rows], samples.sizes[samples.streams] ** -0.5)
    return Balanced(step, torch.tensor(shares / shares.sum(), dtype=torch.float32))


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


def labelled_dataset(data: Any) -> Dataset:
    return (data if isinstance(data, Dataset) else read(data)).labelled()


def check_alike(data: Dataset, checks: Dataset | None, **options: Any) -> None:
    """Ranks that took different turns would wait for each other, and say nothing."""

    def outline(each: Dataset | None) -> Any:
        return each and (each.schema, each.streams.tolist(), labels_of(each))

    if distributed.size() > 1:
        distributed.agree(data=outline(data), validation=outline(checks), **options)
