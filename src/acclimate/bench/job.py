"""Scoring every method that shares one training. Finished parts are skipped."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from time import perf_counter

import numpy as np

from acclimate.bench import results
from acclimate.bench.datasets import Splits
from acclimate.bench.entrant import Entrant
from acclimate.bench.methods import Method, Rival
from acclimate.bench.results import Result
from acclimate.data.samples import Samples
from acclimate.errors import ModelError
from acclimate.evaluation import score
from acclimate.evaluation.predictor import Predictor
from acclimate.evaluation.scoring import default_shuffles
from acclimate.training.config import TrainConfig


@dataclass(frozen=True, kw_only=True)
class Job:
    dataset: str
    splits: Splits
    checksum: str
    out: Path
    folder: Path  # within `out`
    methods: tuple[Method, ...]
    recipe: TrainConfig
    tuned: bool
    seed: int = 0
    split: str
    scenarios: tuple[str, ...]
    shuffles: int | None
    noise: float

    @property
    def scores(self) -> str:
        return f"{self.split}-{self.shuffles or 'default'}-shuffles-{self.noise}-noise"

    def file(self, method: Method, scenario: str) -> Path:
        return self.out / self.folder / self.scores / f"{method.name}.{scenario}.json"

    def unscored(self) -> Iterator[tuple[Method, str]]:
        for method in self.methods:
            yield from ((method, s) for s in self.scenarios if not self.file(method, s).exists())

    def run(self, device: str) -> None:
        place = self.out / self.folder
        entrant = Entrant(self.methods[0], self.splits, self.recipe, self.seed, device, place)
        samples = entrant.samples(getattr(self.splits, self.split))
        training, trained = entrant.train(), entrant.open()

        @cache
        def predictor_of(method: Method) -> Predictor:
            predictor = method.adapts(trained) if method.adapts else trained
            _check_answers(method.name, predictor, samples, entrant.run.classes)
            if self.tuned and isinstance(predictor, Rival):
                entrant.tune(predictor)
            return predictor

        for method, scenario in self.unscored():
            predictor = predictor_of(method)
            shuffles, start = self.shuffles or default_shuffles(scenario, samples), perf_counter()
            scored = score(
                predictor, samples, scenario, shuffles=shuffles, noise=self.noise, seed=self.seed
            )
            result = Result(
                dataset=self.dataset,
                method=method.name,
                seed=self.seed,
                scenario=scenario,
                average=scored.average,
                worst=scored.worst,
                looks_ahead=predictor.looks_ahead,
                tuned=self.tuned,
                test_rate=predictor.test_rate if isinstance(predictor, Rival) else None,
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


def _check_answers(name: str, predictor: Predictor, samples: Samples, classes: int) -> None:
    """Answers of another width would be scored all the same, and look plausible."""
    stream = np.array(samples.x[:2])
    probabilities, _ = predictor.predict_episodes(stream[None])
    if probabilities.shape[1:] != (len(stream), classes):
        raise ModelError(
            f"{name} answers {len(stream)} samples of {classes} classes "
            f"with the shape {probabilities.shape[1:]}"
        )
