"""Fitting a blend's parts to some streams: its networks, predictors and class geometry."""

import warnings
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor, nn

from acclimate.adapters import trees
from acclimate.adapters.context import Context
from acclimate.adapters.examples import Examples
from acclimate.adapters.features import Features, TableFeatures, WindowFeatures
from acclimate.adapters.geometry import Geometry, fit_geometry
from acclimate.adapters.memory import directions_within
from acclimate.adapters.predictors import CANDIDATES
from acclimate.data.samples import Ints, Samples
from acclimate.model.model import cores
from acclimate.training.config import TrainConfig
from acclimate.training.devices import choose_device
from acclimate.training.prepared import PreparedData, RowsByStream
from acclimate.training.progress import Advance
from acclimate.training.sequences import recorded_in_runs, unroll, usual_episodes
from acclimate.training.trainer import Trainer

NETWORKS = {"network": "uncertainty", "static network": "static"}  # and their methods
SURVEYED_VALUES, SURVEYED_IMAGES = 20_000_000, 20_000
SEED_KEY = 0x626C656E  # users draw their own data from `default_rng(seed)`


class Ensemble(NamedTuple):
    features: Features | None
    networks: dict[str, Any]
    predictors: dict[str, nn.Module]
    geometry: Geometry


@dataclass(frozen=True)
class EnsembleTrainer:
    data: PreparedData
    config: TrainConfig
    reserved_state: int = 0  # floats of a stream's state that something else takes

    @property
    def timed(self) -> bool:
        return self.data.data.schema.time is not None

    @cached_property
    def in_order(self) -> bool:
        """Running means that were fitted to shuffled rows mislead where a class comes in runs."""
        return self.timed or recorded_in_runs(
            self.data.streams.values(), self.data.samples().labels
        )

    @property
    def classes(self) -> int:
        return len(self.data.labels)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.config.seed, spawn_key=[SEED_KEY]))

    def candidates(self, twin: bool = False) -> list[str]:
        """Those that suit the data. On vectors, the meta-trained network does not pay its time."""
        dimensions, views = self.data.samples().x.ndim - 1, set()
        if dimensions < 3:
            views |= {"sample", "centred", "both"}
        if dimensions > 1 or self.config.encoder is not None or self.config.preset == "paper":
            views |= set(NETWORKS) if twin else {"network"}
        if self.data.preprocessor.score_count:
            views.add("scores")
        return [
            name
            for name, each in CANDIDATES.items()
            if each.view in views and (each.fit != trees.fit_trees or self.classes <= trees.CLASSES)
        ]

    def networks(
        self, streams: RowsByStream, names: Collection[str], steps: int, advance: Advance
    ) -> dict[str, Any]:
        """Under torchrun, every rank takes part in this."""
        config = replace(self.config, steps=steps)
        trainer = Trainer(self.data.samples(streams), self.classes, config)
        return {n: trainer.fit(NETWORKS[n], advance=advance) for n in NETWORKS if n in names}

    def fit(
        self, streams: RowsByStream, names: Collection[str], networks: dict[str, Any]
    ) -> Ensemble:
        samples, rng = self.data.samples(streams), self.rng()
        features = self._features(samples, rng)
        most = len(samples.rows) if features else SURVEYED_IMAGES
        episodes = usual_episodes(list(streams.values()), self.in_order, most, rng)
        rows = np.concatenate(episodes)
        context = self.context(features, {} if features else networks)
        inputs, embedding, _ = self.observe(context, rows, np.array(list(map(len, episodes))))

        stream = samples.stream_of(rows)
        weights = torch.tensor(samples.sizes[stream] ** -0.5, dtype=torch.float32)
        labels, seed = samples.labels[rows], self.config.seed
        shared = torch.tensor(labels), weights / weights.mean(), self.classes, seed

        def predictor(name: str) -> nn.Module:
            view, _, fit = CANDIDATES[name]
            return fit(Examples(inputs[:, context.views.get(view, slice(0))], *shared))

        taken = self.reserved_state + self.context(features, networks).state_size
        size = directions_within(taken, self.classes)
        with warnings.catch_warnings(), ThreadPoolExecutor(cores()) as pool:
            warnings.simplefilter("ignore", ConvergenceWarning)  # stopping early only regularises
            warnings.filterwarnings("ignore", "The number of unique classes")  # they are classes
            predictors = pool.map(predictor, names)
            geometry = fit_geometry(embedding.numpy(), labels, stream, self.classes, size)
            return Ensemble(features, networks, dict(zip(names, predictors, strict=True)), geometry)

    def context(self, features: Features | None, networks: Mapping[str, Any]) -> Context:
        return Context(features, self.timed, networks, self.classes)

    @torch.no_grad()
    def observe(self, context: Context, rows: Ints, lengths: Ints) -> list[Tensor]:
        """The context's inputs, embedding and usable flag along episodes of `rows`."""
        x = self.data.samples().x
        device = choose_device(self.config.device if context.networks else "cpu")
        context.to(device)

        def step(state: Tensor, places: Ints) -> list[Tensor]:
            seen = context(state.to(device), torch.tensor(x[rows[places]], device=device))
            return [each.cpu() for each in seen]

        observed = unroll(step, context.state_size, lengths)
        context.cpu()
        return observed

    def _features(self, samples: Samples, rng: np.random.Generator) -> Features | None:
        if samples.x.ndim > 3:
            return None
        rows = rng.permutation(samples.rows)[: max(SURVEYED_VALUES // samples.x[0].size, 100)]
        examples = torch.tensor(samples.x[np.sort(rows)])
        if samples.numeric is not None:
            return TableFeatures(examples, samples.numeric, self.data.preprocessor.score_count)
        return WindowFeatures(examples) if examples.ndim == 3 else Features(examples)
