"""One training, and the scores of every method that shares it. Finished parts are skipped."""

import platform
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import safetensors.torch

from acclimate.bench import results
from acclimate.bench.datasets import Splits
from acclimate.bench.methods.base import Method, Rival, Run
from acclimate.bench.results import Result, Training
from acclimate.data import read
from acclimate.data.samples import Samples
from acclimate.errors import ModelError
from acclimate.evaluation import score
from acclimate.evaluation.scoring import default_shuffles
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


@dataclass(frozen=True, kw_only=True)
class Experiment:
    dataset: str
    splits: Splits
    checksum: str
    noise: float
    config: TrainConfig
    out: Path
    folder: Path  # within `out`
    methods: tuple[Method, ...] = ()
    tuned: bool = False
    split: str = "validation"
    scenarios: tuple[str, ...] = ("clean",)
    shuffles: int | None = None

    @property
    def scores(self) -> str:
        return f"{self.split}-{self.shuffles or 'default'}-shuffles-{self.noise}-noise"

    def file(self, method: Method, scenario: str) -> Path:
        return self._path(self.scores) / f"{method.name}.{scenario}.json"

    def unscored(self, method: Method) -> list[str]:
        return [each for each in self.scenarios if not self.file(method, each).exists()]

    def run(self) -> None:
        samples = self._data.prepare(read(getattr(self.splits, self.split)))
        training, trained, seed = self.train(), self.open(), self.config.seed
        for method in filter(self.unscored, self.methods):
            predictor = self._predictor(method, trained)
            for scenario in self.unscored(method):
                shuffles = self.shuffles or default_shuffles(scenario, samples)
                start = perf_counter()
                scored = score(
                    predictor, samples, scenario, shuffles=shuffles, noise=self.noise, seed=seed
                )
                result = Result(
                    dataset=self.dataset,
                    method=method.name,
                    seed=seed,
                    scenario=scenario,
                    average=scored.average,
                    worst=scored.worst,
                    looks_ahead=predictor.looks_ahead,
                    tuned=self.tuned,
                    test_rate=getattr(predictor, "test_rate", None),
                    split=self.split,
                    shuffles=shuffles,
                    noise=self.noise,
                    note=self.splits.note,
                    data_sha256=self.checksum,
                    folder=self.folder.as_posix(),
                    scoring_seconds=perf_counter() - start,
                    training=training,
                    score=scored,
                )
                results.save(self.file(method, scenario), result)

    def train(self) -> Training:
        """Unless that is done. The record is written last, so it marks a whole model."""
        config, trains, checkpoints = self.config, self.methods[0].trains, self._path("checkpoints")
        if not self._path(RECORD).exists():
            resumed, start = bool(checkpoints_in(checkpoints)), perf_counter()
            if isinstance(trains, str):
                self._fit(trains).save(self._path(MODEL))
            else:
                self._train_rival(self.build())
            record = Training(
                preset=config.preset,
                steps=self.trainer.steps,
                augment=config.augment,
                filters=config.filters if config.preset == "paper" else None,
                learning_rate=config.learning_rate,
                seconds=perf_counter() - start,
                resumed=resumed,
                device=str(self.trainer.device),
                versions={"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
            )
            results.save(self._path(RECORD), record)
            discard(checkpoints)
        return results.load(self._path(RECORD), Training)

    def open(self) -> Model | Rival:
        if isinstance(self.methods[0].trains, str):
            return load(self._path(MODEL))
        rival = self.build()
        try:
            rival.load_state_dict(safetensors.torch.load_file(self._path(WEIGHTS)))
        except (FileNotFoundError, RuntimeError, safetensors.SafetensorError) as error:
            raise ModelError(f"delete {self._path('')} to train it again: {error}") from None
        return rival.to(self.trainer.device).eval()

    def build(self) -> Rival:
        """A rival, untrained."""
        trains = self.methods[0].trains
        assert not isinstance(trains, str)
        with seeded(self.config.seed):
            return trains(Run.of(self.trainer))

    @cached_property
    def trainer(self) -> Trainer:
        config = replace(self.config, checkpoints=self._path("checkpoints"))
        return Trainer(self._data.samples(), len(self._data.labels), config)

    def _fit(self, method: str) -> Model:
        config = self.trainer.config
        names = "seed", "steps", "augment", "device", "checkpoints"
        choices = {name: getattr(config, name) for name in names}
        if config == TrainConfig(**choices):  # then the figures are those of what users get
            return fit(self._data.data, method=method, **choices)
        network = self.trainer.fit(method, self._validation if config.keep_best else None)
        return self._data.to_model(
            network, method=method, preset=config.preset, training=network.record
        )

    def _train_rival(self, rival: Rival) -> None:
        rows = max(1, self.config.episodes.batch_size // rival.batches.length)
        validation = self._validation if self.config.keep_best else None
        self.trainer.train(rival, self.folder.name, replace(rival.batches, rows=rows), validation)
        weights = {key: value.cpu().contiguous() for key, value in rival.state_dict().items()}
        with replacing(self._path(WEIGHTS)) as draft:
            draft.write_bytes(safetensors.torch.save(weights))

    def _predictor(self, method: Method, trained: Model | Rival) -> Any:
        """Checked, and if `tuned`, with the test-time learning rate that validates best."""
        predictor: Any = method.adapts(trained) if method.adapts else trained
        stream, classes = np.array(self.trainer.samples.x[:2]), self.trainer.classes
        shape = predictor.predict_episodes(stream[None])[0].shape[1:]
        if shape != (2, classes):  # it would be scored all the same, and look plausible
            raise ModelError(
                f"{method.name} answers 2 samples of {classes} classes with the shape {shape}"
            )

        def accuracy(rate: float) -> float:
            predictor.test_rate = rate
            return score(predictor, self._validation, "clean", shuffles=1).average

        if self.tuned and isinstance(predictor, Rival) and predictor.test_rates:
            predictor.test_rate = max(predictor.test_rates, key=accuracy)
        return predictor

    def _path(self, name: str) -> Path:
        return self.out / self.folder / name

    @cached_property
    def _data(self) -> PreparedData:
        return PreparedData(read(self.splits.train))

    @cached_property
    def _validation(self) -> Samples:
        samples, rng = self._data.prepare(read(self.splits.validation)), np.random.default_rng(0)
        streams = samples.rows_by_stream.items()
        few = {name: rng.permutation(rows)[:CHECKED] for name, rows in streams}
        return replace(samples, rows_by_stream=few)
