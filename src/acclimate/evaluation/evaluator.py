"""Scoring a saved model, and perhaps a rival, on labelled data."""

import logging
from collections.abc import Iterable
from os import PathLike
from typing import Any

import numpy as np
from msgspec.structs import replace

from acclimate.data import Dataset, read_for
from acclimate.data.dataset import labels_of
from acclimate.data.samples import Samples
from acclimate.errors import DataError, SettingError
from acclimate.evaluation.gain import paired_gain
from acclimate.evaluation.result import Evaluation, ModelInfo
from acclimate.evaluation.scenarios import SCENARIOS, named
from acclimate.evaluation.scoring import check_settings, default_shuffles, score, why_unusable
from acclimate.messages import natural_sorted
from acclimate.modalities import prepare_all
from acclimate.model import Model, load

log = logging.getLogger(__name__)


def evaluate(
    model: Model | str | PathLike[str],
    data: Any,
    *,
    against: Model | str | PathLike[str] | None = None,
    scenarios: str | Iterable[str] | None = None,
    shuffles: int | None = None,
    noise: float = 0.1,
    seed: int = 0,
) -> Evaluation:
    """Score `model` on `data`, which is a `Dataset` or anything that `read` takes.

    `against` is a rival that sees the same samples, orders and noise. `scenarios` is a list of
    names, or one string of them with commas; "all" adds the slow ones to the default set.
    """
    check_settings(shuffles, noise, seed)
    wanted, required = _wanted(scenarios)
    models = [m if isinstance(m, Model) else load(m) for m in (model, against) if m is not None]
    dataset = read_for(models[0].schema, data, labelled=True)
    classes = natural_sorted(set(labels_of(dataset)))
    prepared, infos, surprises = [], [], []
    for each in models:
        same = each.schema == models[0].schema
        own = dataset if same else read_for(each.schema, data, labelled=True)
        prepared.append(_prepare(each, own, dataset, classes))
        infos.append(_describe(each, prepared[-1], classes, models))
        surprises += each.preprocessor.surprises(own)
    for surprise in dict.fromkeys(surprises):  # twins are surprised alike
        log.warning("warning: %s", surprise)

    scores = {}
    for name in wanted:
        if reason := next(filter(None, (why_unusable(name, each) for each in prepared)), None):
            if required:
                raise DataError(f"the scenario {name!r} {reason}")
            log.info("Left out the scenario %r: it %s.", name, reason)
            continue
        count = shuffles or min(default_shuffles(name, each) for each in prepared)
        ours, *rivals = (
            score(each, samples, name, shuffles=count, noise=noise, seed=seed)
            for each, samples in zip(models, prepared, strict=True)
        )
        for theirs in rivals:
            gain = paired_gain(ours.per_stream, theirs.per_stream, seed=seed)
            ours = replace(ours, against=theirs, gain=gain)
        scores[name] = ours

    preferred = "recorded" if dataset.schema.time else "clean"
    headline = preferred if preferred in scores else next(iter(scores))
    return Evaluation(
        headline=headline,
        average=scores[headline].average,
        worst=scores[headline].worst,
        worst_tenth=scores[headline].worst_tenth,
        model=infos[0],
        against=infos[1] if against is not None else None,
        samples=len(dataset),
        streams=len(prepared[0].sizes),
        noise=noise,
        seed=seed,
        scenarios=scores,
    )


def _wanted(scenarios: str | Iterable[str] | None) -> tuple[list[str], bool]:
    """The scenarios to run, and whether the user named each of them."""
    if scenarios is None:
        return [name for name, each in SCENARIOS.items() if each.default], False
    given = scenarios.split(",") if isinstance(scenarios, str) else scenarios
    names = list(dict.fromkeys(name.strip().lower() for name in given if name.strip()))
    if names == ["all"]:
        return list(SCENARIOS), False
    if not names:
        raise SettingError(f"no scenario is named; choose from {', '.join(SCENARIOS)}")
    for name in names:
        named(name)
    return names, True


def _prepare(model: Model, own: Dataset, shared: Dataset, classes: list[str]) -> Samples:
    """The samples are read the model's `own` way; their order is `shared` with its rival."""
    if not np.array_equal(own.streams, shared.streams) or labels_of(own) != labels_of(shared):
        raise DataError(
            "the two models read different samples from this data, so they cannot be compared; "
            "fit both with the same --label, --stream and --window"
        )
    number = {label: k for k, label in enumerate(classes)}
    output = {label: k for k, label in enumerate(model.labels)}
    return Samples(
        prepare_all(model.preprocessor, own),
        np.array([number[label] for label in labels_of(shared)]),
        shared.rows_by_stream(),
        numeric=model.preprocessor.numeric,
        embed=model.embed,
        outputs=np.array([output.get(label, -1) for label in classes]),
    )


def _describe(model: Model, samples: Samples, classes: list[str], models: list[Model]) -> ModelInfo:
    name = model.manifest.method
    if sum(each.manifest.method == name for each in models) > 1:
        name += f" {model.id[:6]}"
    if model is not models[0] and model.id == models[0].id:
        name += " again"
    counts = np.bincount(samples.labels[samples.truth < 0])
    unseen = {classes[k]: int(counts[k]) for k in np.flatnonzero(counts)}
    if unseen:
        log.warning(
            "%d of %d samples count as errors because the model (%s) never saw their label: %s%s",
            counts.sum(),
            len(samples.labels),
            name,
            ", ".join(map(repr, list(unseen)[:5])),
            ", ..." * (len(unseen) > 5),
        )
    return ModelInfo(name, model.id, unseen)
