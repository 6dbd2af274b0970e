"""Scoring a saved model, and perhaps a rival, on labelled data."""

import logging
from collections.abc import Iterable
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from acclimate.data import Dataset, read_for
from acclimate.data.dataset import factorize, labels_of
from acclimate.data.labels import Vocabulary
from acclimate.data.samples import Ints, Samples
from acclimate.errors import DataError, SettingError
from acclimate.evaluation.result import Evaluation, ModelInfo
from acclimate.evaluation.scenarios import SCENARIOS, named
from acclimate.evaluation.scoring import check_settings, default_shuffles, score, why_unusable
from acclimate.messages import counted, listed, natural_sorted, option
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
    labelled: float = 0.0,
    seed: int = 0,
    **file_options: Any,
) -> Evaluation:
    """Score `model` on `data`, which is a `Dataset` or anything that `read` takes.

    `against` is a rival that sees the same samples, orders and noise. `scenarios` is a list of
    names, or one string of them with commas; "all" adds the slow ones to the default set.
    `labelled` is the share of labels that is shown, each after its own answer. `file_options` are
    `read`'s `time_format`, `decimal` and `encoding`.

    >>> import acclimate
    >>> label = np.arange(200) % 4 == 0
    >>> data = {"x": label[:, None] * [5.0, 1.0], "label": label, "stream": np.arange(200) // 100}
    >>> model = acclimate.fit(data, method="static", steps=30)
    >>> result = evaluate(model, data, scenarios="recorded")
    >>> result.average, round(result.scenarios["recorded"].baseline.accuracy)
    (100.0, 75)
    """
    check_settings(shuffles, noise, labelled, seed)
    wanted, required = _wanted(scenarios)
    models = [m if isinstance(m, Model) else load(m) for m in (model, against) if m is not None]
    if labelled and not models[0].learns:
        raise SettingError(
            f"{option('labelled')} needs a model that learns from labels, and this one cannot; "
            "fit it again with the default method"
        )
    schemas = dict.fromkeys(each.schema for each in models)
    datasets = {each: read_for(each, data, labelled=True, **file_options) for each in schemas}
    dataset = datasets[models[0].schema]
    classes, labels = _number_labels(dataset, models)
    prepared = [_prepare(each, datasets[each.schema], dataset, classes, labels) for each in models]
    infos = list(map(_describe, _names(models), models, prepared))
    surprises = (line for m in models for line in m.preprocessor.surprises(datasets[m.schema]))
    for surprise in dict.fromkeys(surprises):  # twins are surprised alike
        log.warning("warning: %s", surprise)

    scores = {}
    for name in wanted:
        if reason := next(filter(None, (why_unusable(name, s, labelled) for s in prepared)), None):
            if required:
                raise DataError(f"the scenario {name!r} {reason}")
            log.info("Left out the scenario %r: it %s.", name, reason)
            continue
        count = shuffles or min(default_shuffles(name, each) for each in prepared)
        run = partial(score, scenario=name, shuffles=count, noise=noise, seed=seed)
        ours, *rivals = (
            run(each, samples, labelled=labelled if each.learns else 0)
            for each, samples in zip(models, prepared, strict=True)
        )
        scores[name] = ours.versus(rivals[0], seed=seed) if rivals else ours

    preferred = "recorded" if dataset.schema.time else "clean"
    headline = preferred if preferred in scores else next(iter(scores))
    return Evaluation(
        headline=headline,
        average=scores[headline].average,
        worst=scores[headline].worst,
        worst_tenth=scores[headline].worst_tenth,
        model=infos[0],
        against=infos[1] if against is not None else None,
        samples=int((labels >= 0).sum()),
        streams=len(np.unique(dataset.codes[labels >= 0])),
        noise=noise,
        labelled=labelled,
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


def _number_labels(data: Dataset, models: list[Model]) -> tuple[list[str], Ints]:
    """All classes, spelled as the first model that knows them does, and each sample's or -1."""
    known: list[str] = []
    cells, codes = factorize(labels_of(data))
    for labels in [*(model.labels for model in models), filter(None, cells)]:
        vocabulary = Vocabulary(known)
        known = known + [label for label in labels if vocabulary.index(label) < 0]
    classes = natural_sorted(known)
    vocabulary = Vocabulary(classes)
    numbers = np.array([vocabulary.index(cell) if cell else -1 for cell in cells])[codes]
    if missing := int((numbers < 0).sum()):
        log.info("Not scored, for want of a label: %s.", counted(missing, "sample"))
    return classes, numbers


def _prepare(
    model: Model, own: Dataset, shared: Dataset, classes: list[str], labels: Ints
) -> Samples:
    """The samples are read the model's `own` way; their order is `shared` with its rival."""
    if not np.array_equal(own.streams, shared.streams) or labels_of(own) != labels_of(shared):
        raise DataError(
            "the two models read different samples from this data, so they cannot be compared; "
            "fit both with the same --label, --stream and --window"
        )
    return Samples(
        prepare_all(model.preprocessor, own),
        labels,
        shared.rows_by_stream(),
        numeric=model.preprocessor.numeric,
        embed=model.embed,
        outputs=np.array(list(map(Vocabulary(model.labels).index, classes))),
        classes=classes,
    )


def _names(models: list[Model]) -> list[str]:
    """The shortest that tell the models apart."""
    methods = [model.manifest.method for model in models]
    if len(set(methods)) == len(models):
        return methods
    ours, theirs = (f"{model.manifest.method} {model.id[:6]}" for model in models)
    return [ours, f"{theirs} again" if theirs == ours else theirs]


def _describe(name: str, model: Model, samples: Samples) -> ModelInfo:
    scored = samples.labels >= 0
    counts = np.bincount(samples.labels[scored & (samples.truth < 0)])
    unseen = {samples.class_names[k]: int(counts[k]) for k in np.flatnonzero(counts).tolist()}
    if unseen:
        log.warning(
            "%d of %d samples count as errors because the model (%s) never saw their label: %s",
            counts.sum(),
            scored.sum(),
            name,
            listed(list(unseen), 5),
        )
    return ModelInfo(name, model.id, model.learns, unseen)
