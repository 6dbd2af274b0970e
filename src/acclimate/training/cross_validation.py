"""Scoring the adaptive model and its baselines on streams that they were not trained on."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from acclimate.data.samples import Samples
from acclimate.evaluation import Predictor, Score, score
from acclimate.model import Model
from acclimate.training import distributed
from acclimate.training.baselines import Swapped, with_donors
from acclimate.training.config import TrainConfig
from acclimate.training.prepared import PreparedData, RowsByStream
from acclimate.training.progress import Advance
from acclimate.training.trainer import Trainer

FEWEST_STREAMS = 4  # two folds of two, so that each held-out stream has another to swap with
MOST_FOLDS = 4
SHORTEST_FOLD = {1: 150, 2: 250, 3: 150}  # steps, by the dimensions of a sample
OPENING = 50  # samples at the start of a stream, over which the break-even point is sought

ADAPTIVE, STATIC, SWAPPED = "uncertainty", "static", "swapped"
CUMSUM, NORMALISED = "cumsum", "normalised"


@dataclass
class HeldOut:
    """Held-out accuracy by method and stream, gathered over the folds."""

    timed: bool
    seed: int
    accuracy: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    in_file_order: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    openings: dict[str, list[Score]] = field(default_factory=lambda: defaultdict(list))

    def add(self, predictors: Mapping[str, Predictor], held_out: Samples, ours: Model) -> None:
        scenario = "recorded" if self.timed else "clean"
        scores = {
            name: score(predictor, held_out, scenario, seed=self.seed)
            for name, predictor in predictors.items()
        }
        pairs = with_donors(held_out, self.seed)
        scores[SWAPPED] = score(Swapped(ours, held_out.x), pairs, scenario, seed=self.seed)
        for name, result in scores.items():
            self.accuracy[name] |= result.per_stream
        for name in (ADAPTIVE, STATIC):
            recorded = score(
                predictors[name], _cut(held_out) if self.timed else held_out, "recorded"
            )
            if self.timed:
                self.openings[name].append(recorded)
            else:
                self.openings[name].append(scores[name])
                self.in_file_order[name] |= recorded.per_stream


def _cut(samples: Samples) -> Samples:
    """Each stretch of `OPENING` samples as a stream of its own."""
    streams = samples.rows_by_stream.values()
    pieces = (rows[k : k + OPENING] for rows in streams for k in range(0, len(rows), OPENING))
    return replace(samples, rows_by_stream={str(k): rows for k, rows in enumerate(pieces)})


def train_model(
    data: PreparedData,
    samples: Samples,
    method: str,
    config: TrainConfig,
    validation: Samples | None = None,
    advance: Advance | None = None,
) -> Model:
    network = Trainer(samples, len(data.labels), config).fit(method, validation, advance)
    return data.to_model(network, method=method, preset=config.preset, training=network.record)


class CrossValidation:
    """Every stream is held out once. A fold trains for a quarter of the steps, if that is many."""

    def __init__(
        self,
        data: PreparedData,
        config: TrainConfig,
        methods: tuple[str, ...],
        steps: int | None = None,
    ) -> None:
        self.data, self.config, self.methods = data, config, methods
        self.folds = _deal(data.streams, config.seed)
        whole = Trainer(data.samples(), len(data.labels), config)
        shortest = SHORTEST_FOLD[len(whole.shape)]
        self.steps = steps or min(whole.steps, max(whole.steps // 4, shortest))
        self.total_steps = len(self.folds) * len(methods) * self.steps

    def seconds_a_step(self) -> float:
        config, marks = replace(self.config, steps=6, checkpoints=None), []
        trainer = Trainer(self.data.samples(), len(self.data.labels), config)
        trainer.fit(ADAPTIVE, advance=lambda *_: marks.append(time.perf_counter()))
        return float(np.median(np.diff(marks)))

    def run(self, advance: Advance) -> HeldOut:
        """Every rank trains, but only rank 0 scores."""
        scores = HeldOut(self.data.data.schema.time is not None, self.config.seed)
        config = replace(self.config, steps=self.steps)
        for k, held_out in enumerate(self.folds, 1):

            def advance_fold(doing: str, steps: int, k: int = k) -> None:
                advance(f"{doing}, fold {k} of {len(self.folds)}", steps)

            rest = [name for name in self.data.streams if name not in held_out]
            fold = self.data.refitted(rest)
            models = {
                method: train_model(fold, fold.samples(rest), method, config, None, advance_fold)
                for method in self.methods
            }
            if distributed.is_main():
                scores.add(models, fold.samples(held_out), models[ADAPTIVE])
        return scores


def _deal(streams: RowsByStream, seed: int) -> list[RowsByStream]:
    """Streams dealt out from the largest down, so that the folds come out of like size."""
    rng = np.random.default_rng(seed)
    names = list(streams)
    names = sorted((names[k] for k in rng.permutation(len(names))), key=lambda n: -len(streams[n]))
    count = min(MOST_FOLDS, len(names) // 2)
    return [{name: streams[name] for name in names[k::count]} for k in range(count)]
