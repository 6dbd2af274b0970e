"""A benchmark from start to end: the experiments that are left, then the results and the report."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from importlib.metadata import version
from os import PathLike
from pathlib import Path

from acclimate.bench import output, results
from acclimate.bench.datasets import BENCHMARKS, Benchmark
from acclimate.bench.experiment import Experiment
from acclimate.bench.methods import Method
from acclimate.bench.registry import look_up, trainings_of
from acclimate.bench.results import Result
from acclimate.bench.workers import run_all
from acclimate.data import Dataset
from acclimate.data.dataset import labels_of
from acclimate.data.samples import Samples
from acclimate.errors import AcclimateError, DataError, SettingError
from acclimate.evaluation import SCENARIOS
from acclimate.evaluation.scoring import check_scenario
from acclimate.messages import listed
from acclimate.training import distributed
from acclimate.training.config import TrainConfig
from acclimate.training.prepared import labels_in
from acclimate.training.shapes import steps_for

log = logging.getLogger(__name__)

RATE_FACTORS = (1, 1 / 3, 3)  # a tie goes to the first
TRIAL_SHARE = 0.2  # of the steps, in a run that only chooses the learning rate


def run(
    benchmark: str | Benchmark,
    out: str | PathLike[str],
    *,
    data: str | PathLike[str] | None = None,
    methods: str | Iterable[str | Method] | None = None,
    preset: str = "fast",
    seeds: int = 3,
    steps: int | None = None,
    augment: bool = True,
    filters: int | None = None,
    learning_rate: float | None = None,
    tune: bool = False,
    split: str = "test",
    scenarios: str | Iterable[str] = "clean,cycle,always",
    shuffles: int | None = None,
    workers: int | None = None,
) -> list[Result]:
    """Train and score what `out` still lacks, and write its results.json and report.html.

    Returns every result that `out` holds for this data set and these settings.

    >>> import numpy as np
    >>> label = np.arange(40) % 2
    >>> x = np.uint8(255 * label)[:, None, None] * np.eye(8, dtype=np.uint8)
    >>> split = {"x": x, "label": label, "stream": np.arange(40) // 20}
    >>> from acclimate import bench
    >>> lines = bench.Benchmark("lines", lambda folder: bench.Splits(split, split, split))
    >>> (result,) = bench.run(lines, "runs", methods="erm", seeds=1, steps=20, scenarios="clean")
    >>> result.average
    100.0
    """
    if distributed.size() > 1:
        raise SettingError(
            "only fit and assess run under torchrun; start bench without it, and it will use "
            "every core or GPU of this machine"
        )
    (chosen,) = look_up([benchmark], BENCHMARKS, "data set")
    wanted = look_up(scenarios, {name: name for name in SCENARIOS}, "scenario")
    trainings = trainings_of(methods, preset)
    counts = {"seeds": seeds, "shuffles": shuffles, "workers": workers}
    _check(split, preset, filters, learning_rate, counts)
    config = TrainConfig.of(preset, steps=steps, augment=augment)
    out = Path(out)
    earlier = output.shown(out)  # refuses now, and not after hours, to overwrite other files
    if data is not None and not Path(data).is_dir():
        raise DataError(f"--data needs the folder that holds the files, and {data} is not one")
    splits = chosen.load(None if data is None else Path(data))
    datasets = splits.read(chosen.name)
    scored = getattr(splits, split)
    samples = Samples(scored["x"], scored["label"], datasets[split].rows_by_stream())
    for scenario in wanted:
        check_scenario(scenario, samples)
    _warn_of_unseen_labels(datasets["train"], datasets[split], split)
    if preset == "paper":
        config = replace(
            config,
            episodes=replace(config.episodes, rows=chosen.episodes),
            context_channels=chosen.context_channels,
            filters=filters or config.filters,
        )
    steps = steps_for(config, len(datasets["train"]), (1, 1, 1))  # all images take as many
    factor = learning_rate / config.learning_rate if learning_rate else 1
    config, checksum = _scaled(replace(config, steps=steps), factor), splits.checksum()

    # Other data, another config or another release never takes up these runs.
    digest = sha256(repr((checksum, config, tune, version("acclimate"))).encode()).hexdigest()
    common = Experiment(
        dataset=chosen.name,
        splits=splits,
        checksum=checksum,
        noise=chosen.noise,
        config=config,
        out=out,
        folder=Path(chosen.name, f"{preset}-{steps}-steps-{digest[:8]}"),
    )
    factors = _tune(common, steps, trainings, workers) if tune else dict.fromkeys(trainings, 1)
    common = replace(common, tuned=tune, split=split, scenarios=tuple(wanted), shuffles=shuffles)
    experiments = [
        replace(
            common,
            folder=common.folder / f"{name}-{seed}",
            methods=tuple(sharing),
            config=replace(_scaled(config, factors[name]), seed=seed),
        )
        for seed in range(seeds)
        for name, sharing in trainings.items()
    ]
    failures = []
    for failure in _finish(experiments, workers):
        failures.append(failure)
        output.publish(common)
    published = output.publish(common)
    output.tell_of_replaced(earlier, published)
    if any(failures):
        raise AcclimateError("some runs failed:\n" + "\n".join(filter(None, failures)))
    return published


def _check(
    split: str, preset: str, filters: int | None, rate: float | None, counts: dict[str, int | None]
) -> None:
    if split not in ("validation", "test"):
        raise SettingError(f"the split is validation or test, not {split!r}")
    if filters is not None and (preset != "paper" or filters < 2):
        raise SettingError("--filters narrows the paper preset, to 2 or more")
    for name, count in counts.items():
        if count is not None and count < 1:
            raise SettingError(f"{name} must be at least 1, not {count}")
    if rate is not None and not 0 < rate < 1:
        raise SettingError(f"the learning rate lies between 0 and 1, not at {rate}")


def _warn_of_unseen_labels(train: Dataset, scored: Dataset, split: str) -> None:
    if unseen := sorted(set(labels_of(scored)) - set(labels_in(train))):
        log.warning(
            "warning: the %s split has labels that training lacks, which count as errors: %s",
            *(split, listed(unseen)),
        )


def _scaled(config: TrainConfig, factor: float) -> TrainConfig:
    muon_rate = config.muon_rate and factor * config.muon_rate
    return replace(config, learning_rate=factor * config.learning_rate, muon_rate=muon_rate)


def _tune(
    common: Experiment, steps: int, trainings: dict[str, list[Method]], workers: int | None
) -> dict[str, float]:
    """For each training, the factor on the learning rate whose short run validates best."""
    short = replace(common.config, steps=max(1, round(TRIAL_SHARE * steps)))
    trials = {
        (name, factor): replace(
            common,
            folder=common.folder / "trials" / f"{name}-{factor:.2g}",
            methods=(Method(name, sharing[0].trains),),
            config=_scaled(short, factor),
        )
        for name, sharing in trainings.items()
        for factor in RATE_FACTORS
    }
    list(_finish(list(trials.values()), workers))

    def accuracy(trial: Experiment) -> float:
        file = trial.file(trial.methods[0], "clean")
        return results.load(file, Result).average if file.exists() else -1  # it diverged

    return {name: max(RATE_FACTORS, key=lambda f: accuracy(trials[name, f])) for name in trainings}


def _finish(experiments: Sequence[Experiment], workers: int | None) -> Iterator[str | None]:
    """Run the unfinished experiments, and yield for each why it failed, if it did."""
    left = [
        experiment
        for experiment in experiments
        if any(map(experiment.unscored, experiment.methods))
    ]
    log.info("%d of %d runs are left to train or score.", len(left), len(experiments))
    for k, (experiment, failure) in enumerate(run_all(left, workers), 1):
        log.info("%d of %d: %s %s", k, len(left), experiment.folder.name, failure or "is done.")
        yield failure and f"{experiment.folder.name}: {failure}"
