"""Many trainings on one data set: images are decoded, and a backbone is run, only once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data import Dataset
from acclimate.data.dataset import labels_of
from acclimate.data.samples import Samples
from acclimate.errors import DataError
from acclimate.fitting.settings import Settings
from acclimate.messages import natural_sorted
from acclimate.modalities import AnyPreprocessor, fit_preprocessor, prepare_all
from acclimate.model import Manifest, Model
from acclimate.model.model import EMBED, EMBED_BATCH, open_graph
from acclimate.training.augment import Augmentation
from acclimate.training.backbone import load_backbone
from acclimate.training.episodes import Ints
from acclimate.training.export import parts_of
from acclimate.training.launch import alone
from acclimate.training.learner import Learner
from acclimate.training.progress import Advance, progress
from acclimate.training.ranks import Ranks
from acclimate.training.run import Run
from acclimate.training.trainer import History, choose_device

RowsByStream = Mapping[str, Ints]

OWN_ENCODER_SIDE = 224


@dataclass(frozen=True)
class Fold:
    """A run on some of the streams, with the whole data set scaled as those streams suggest."""

    preprocessor: AnyPreprocessor
    run: Run

    def samples(self, streams: RowsByStream) -> Samples:
        return replace(self.run.samples, rows_by_stream=streams)


class Workshop:
    def __init__(self, data: Dataset, settings: Settings, ranks: Ranks | None = None) -> None:
        settings.check(data)
        self.data, self.settings, self.ranks = data, settings, ranks or alone()
        self.device = choose_device(settings.device)
        self.ranks.agree(device=self.device.type, **settings.shared())
        self.streams = data.rows_by_stream()
        self.labels = tuple(natural_sorted(set(labels_of(data))))
        self._backbone = load_backbone(settings.backbone) if settings.backbone else None
        kind = "vector" if self._backbone else data.schema.kind
        self.dimensions = {"image": 3, "window": 2}.get(kind, 1)
        self.recipe = settings.recipe(data, self.dimensions, self.ranks.size)

    def fold(self, streams: RowsByStream, steps: int | None = None) -> Fold:
        if self.data.schema.kind == "image":
            preprocessor, x = self._images
        else:
            preprocessor = fit_preprocessor(self.data.take(np.concatenate(list(streams.values()))))
            x = prepare_all(preprocessor, self.data)
        samples = Samples(x, self.targets(self.data), streams, self._numeric(preprocessor))
        recipe, settings = replace(self.recipe, steps=steps or self.recipe.steps), self.settings
        where = self.device, settings.checkpoints, self.ranks
        run = Run(samples, len(self.labels), recipe, settings.seed, *where)
        return Fold(preprocessor, run)

    def other_samples(self, fold: Fold, data: Dataset) -> Samples:
        """Another data set, prepared for the models of `fold`."""
        x = self._embedded(fold.preprocessor, data)
        return Samples(x, self.targets(data), data.rows_by_stream(), fold.run.samples.numeric)

    def train(
        self,
        fold: Fold,
        method: str,
        advance: Advance,
        *,
        name: str | None = None,
        validation: Samples | None = None,
        transform: Augmentation | None = None,
    ) -> Model:
        run, name = fold.run, name or method
        learner = run.learner(method, self.settings.encoder)
        if method == "static":  # only now, since a copy of the run would survey the columns again
            run = replace(run, recipe=run.recipe.timeless())
        if self.settings.encoder is not None:
            parts_of(learner, run.examples(5))  # fails now, and not after the training
        history = run.train(
            learner,
            name,
            validation=validation,
            transform=transform,
            advance=partial(advance, f"Training {name}"),
        )
        return self.ranks.first(lambda: self._model(fold, learner, history))

    def _model(self, fold: Fold, learner: Learner, history: History) -> Model:
        run = fold.run
        manifest = Manifest(
            labels=self.labels,
            schema=self.data.schema,
            preprocessor=fold.preprocessor,
            method=learner.recurrence.method,
            preset=run.recipe.preset,
            state_size=learner.recurrence.state_size,
            backbone=self.settings.backbone,
            training={
                "acclimate": version("acclimate"),
                "seed": run.seed,
                "steps": run.recipe.steps,
                "augmented": run.recipe.augment,
                "streams": len(run.samples.sizes),
                "samples": len(run.samples.rows),
                "beta": learner.recurrence.log_beta.exp().item(),
                "validation": history,
            }
            | ({"ranks": self.ranks.size} if self.ranks.size > 1 else {}),
        )
        embed = {EMBED: self._backbone[1]} if self._backbone else {}
        return Model(manifest, parts_of(learner, run.examples(5)) | embed)

    @cached_property
    def _images(self) -> tuple[AnyPreprocessor, NDArray[Any]]:
        preprocessor: AnyPreprocessor
        if self._backbone:
            preprocessor = self._backbone[0]
        elif self.settings.encoder is not None:
            preprocessor = fit_preprocessor(self.data, largest_side=OWN_ENCODER_SIDE)
        else:
            preprocessor = fit_preprocessor(self.data)
        return preprocessor, self._embedded(preprocessor, self.data)

    def _embedded(self, preprocessor: AnyPreprocessor, data: Dataset) -> NDArray[Any]:
        if not self._backbone:
            return prepare_all(preprocessor, data)
        graph, features = open_graph(self._backbone[1], threads=0), []
        share = np.array_split(np.arange(len(data)), self.ranks.size)[self.ranks.rank]
        with progress(len(share)) as advance:
            for start in range(0, len(share), EMBED_BATCH):
                batch = data.take(share[start : start + EMBED_BATCH])
                features += graph.run(None, {"x": prepare_all(preprocessor, batch)})
                advance("Running the backbone", len(batch))
        return np.concatenate([part for parts in self.ranks.gather(features) for part in parts])

    def _numeric(self, preprocessor: AnyPreprocessor) -> int | None:
        if not preprocessor.shape[0]:
            raise DataError(f"{self.data.source} has no column to learn from")
        return preprocessor.numeric if self.data.schema.kind == "table" else None

    def targets(self, data: Dataset) -> Ints:
        """A label that training never saw is -1, and so always an error."""
        number = {label: k for k, label in enumerate(self.labels)}
        return np.array([number.get(label, -1) for label in labels_of(data)])
