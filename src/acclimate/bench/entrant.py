"""One trained model and its folder: Acclimate's own as `fit` saves it, or a rival's weights."""

import platform
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import safetensors.torch

from acclimate.bench import results
from acclimate.bench.datasets.base import Arrays, Splits
from acclimate.bench.methods import Method, Rival
from acclimate.bench.methods.base import Run
from acclimate.bench.results import Training
from acclimate.data import read
from acclimate.data.samples import Samples
from acclimate.errors import ModelError
from acclimate.evaluation import score
from acclimate.files import replacing
from acclimate.model import Model, load
from acclimate.training.checkpoint import checkpoints_in, discard
from acclimate.training.config import TrainConfig
from acclimate.training.devices import seeded
from acclimate.training.fit import fit
from acclimate.training.prepared import PreparedData
from acclimate.training.trainer import Trainer

MODEL, WEIGHTS, RECORD = "model", "weights.safetensors", "training.json"
CHECKED = 300  # samples of each validation stream, to pick a checkpoint or a test-time rate
LIBRARIES = ("acclimate", "torch", "onnxruntime", "numpy")


class Entrant:
    def __init__(
        self,
        method: Method,
        splits: Splits,
        recipe: TrainConfig,
        seed: int,
        device: str,
        folder: Path,
    ) -> None:
        self.method, self.splits, self.recipe, self.folder = method, splits, recipe, folder
        self.checkpoints = folder / "checkpoints"
        config = replace(recipe, seed=seed, device=device, checkpoints=self.checkpoints)
        self.data = PreparedData(read(splits.train))
        self.trainer = trainer = Trainer(self.data.samples(), len(self.data.labels), config)
        self.run = Run(trainer.classes, trainer.samples, config, seed, trainer.encoder)

    def samples(self, split: Arrays) -> Samples:
        return self.data.prepare(read(split))

    def train(self) -> Training:
        """Unless that is done. The record is written last, so it marks a whole model."""
        if not (self.folder / RECORD).exists():
            resumed, start = bool(checkpoints_in(self.checkpoints)), perf_counter()
            if isinstance(self.method.trains, str):
                self._fit(self.method.trains).save(self.folder / MODEL)
            else:
                self._train_rival(self.build())
            results.save(self.folder / RECORD, self._record(perf_counter() - start, resumed))
            discard(self.checkpoints)
        return results.load(self.folder / RECORD, Training)

    def open(self) -> Model | Rival:
        if isinstance(self.method.trains, str):
            return load(self.folder / MODEL)
        rival = self.build()
        try:
            rival.load_state_dict(safetensors.torch.load_file(self.folder / WEIGHTS))
        except (FileNotFoundError, RuntimeError, safetensors.SafetensorError) as error:
            raise ModelError(f"delete {self.folder} to train it again: {error}") from None
        return rival.to(self.trainer.device).eval()

    def build(self) -> Rival:
        """A rival, untrained."""
        assert not isinstance(self.method.trains, str)
        with seeded(self.run.seed):
            return self.method.trains(self.run)

    def tune(self, rival: Rival) -> None:
        """Give a rival the test-time learning rate that validates best, if it has a choice."""

        def accuracy(rate: float) -> float:
            rival.test_rate = rate
            return score(rival, self._validation, "clean", shuffles=1).average

        rival.test_rate = max(rival.test_rates, key=accuracy, default=rival.test_rate)

    def _fit(self, method: str) -> Model:
        config = self.trainer.config
        choices: dict[str, Any] = {"steps": config.steps, "augment": config.augment}
        if self.recipe == TrainConfig.of(**choices):  # then the figures are those that users get
            where: dict[str, Any] = {"device": config.device, "checkpoints": self.checkpoints}
            return fit(self.data.data, method=method, seed=config.seed, **choices, **where)
        network = self.trainer.fit(method, self._checks)
        return self.data.to_model(
            network, method=method, preset=config.preset, training=network.record
        )

    def _train_rival(self, rival: Rival) -> None:
        rows = max(1, self.recipe.episodes.batch_size // rival.batches.length)
        self.trainer.train(rival, self.folder.name, replace(rival.batches, rows=rows), self._checks)
        weights = {key: value.cpu().contiguous() for key, value in rival.state_dict().items()}
        with replacing(self.folder / WEIGHTS) as draft:
            draft.write_bytes(safetensors.torch.save(weights))

    @property
    def _checks(self) -> Samples | None:
        return self._validation if self.recipe.keep_best else None

    @cached_property
    def _validation(self) -> Samples:
        samples, rng = self.samples(self.splits.validation), np.random.default_rng(0)
        few = {
            name: rng.permutation(rows)[:CHECKED] for name, rows in samples.rows_by_stream.items()
        }
        return replace(samples, rows_by_stream=few)

    def _record(self, seconds: float, resumed: bool) -> Training:
        recipe = self.recipe
        return Training(
            preset=recipe.preset,
            steps=self.trainer.steps,
            augment=recipe.augment,
            filters=recipe.filters if recipe.preset == "paper" else None,
            learning_rate=recipe.learning_rate,
            seconds=seconds,
            resumed=resumed,
            device=str(self.trainer.device),
            versions={"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
        )
