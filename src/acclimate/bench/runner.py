"""A benchmark from start to end: the jobs that are left, then the results and the report."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from acclimate.bench import results
from acclimate.bench.datasets import BENCHMARKS, Benchmark
from acclimate.bench.job import Job
from acclimate.bench.methods import METHODS, Method
from acclimate.bench.page import write_report
from acclimate.bench.results import Result
from acclimate.bench.workers import run_jobs
from acclimate.data import Dataset, read
from acclimate.errors import AcclimateError, DataError, SettingError
from acclimate.evaluation import SCENARIOS
from acclimate.fitting.settings import Settings
from acclimate.training.launch import alone
from acclimate.training.recipe import Recipe, paper_recipe

log = logging.getLogger(__name__)

RATE_FACTORS = (1, 1 / 3, 3)  # a tie goes to the first
TRIAL_SHARE = 0.2  # of the steps, in a run that only chooses the learning rate
IMAGE_DIMENSIONS = 3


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
    """
    alone()
    (chosen,) = _look_up([benchmark], BENCHMARKS, "data set")
    wanted = _look_up(scenarios, {name: name for name in SCENARIOS}, "scenario")
    trainings = _trainings(methods, preset)
    counts = {"seeds": seeds, "shuffles": shuffles, "workers": workers}
    _check(split, preset, filters, learning_rate, counts)
    out = Path(out)
    _other_results(out, chosen.name)  # refuses now, and not after hours, to overwrite a stranger
    if data is not None and not Path(data).is_dir():
        raise DataError(f"--data needs the folder that holds the files, and {data} is not one")
    splits = chosen.load(None if data is None else Path(data))
    settings = Settings(preset=preset, steps=steps, augment=augment)
    recipe, checksum = _recipe(chosen, read(splits.train), settings, filters), splits.checksum()
    if learning_rate:
        recipe = _scaled(recipe, learning_rate / recipe.learning_rate)

    # Other data, another recipe or another release never takes up these runs.
    digest = sha256(repr((checksum, recipe, tune, version("acclimate"))).encode()).hexdigest()
    common = Job(
        dataset=chosen.name,
        splits=splits,
        checksum=checksum,
        out=out,
        folder=Path(chosen.name, f"{preset}-{recipe.steps}-steps-{digest[:8]}"),
        methods=(),
        recipe=recipe,
        tuned=tune,
        split=split,
        scenarios=tuple(wanted),
        shuffles=shuffles,
        noise=chosen.noise,
    )
    factors = _tune(common, trainings, workers) if tune else dict.fromkeys(trainings, 1)
    jobs = [
        replace(
            common,
            folder=common.folder / f"{name}-{seed}",
            methods=tuple(sharing),
            recipe=_scaled(recipe, factors[name]),
            seed=seed,
        )
        for seed in range(seeds)
        for name, sharing in trainings.items()
    ]
    failures = []
    for failure in _finish(jobs, workers):
        failures.append(failure)
        _publish(common)
    published = _publish(common)
    if any(failures):
        raise AcclimateError("some runs failed:\n" + "\n".join(filter(None, failures)))
    return published


def _look_up(names: str | Iterable[Any], known: Mapping[str, Any], what: str) -> list[Any]:
    """Names, perhaps as one text with commas, become what they name. Anything else is kept."""
    given = names.split(",") if isinstance(names, str) else names
    tidy = [each.strip().lower() if isinstance(each, str) else each for each in given]
    for name in tidy or [""]:
        if isinstance(name, str) and name not in known:
            raise SettingError(f"there is no {what} {name!r}; choose from {', '.join(known)}")
    return list(dict.fromkeys(known[each] if isinstance(each, str) else each for each in tidy))


def _trainings(names: str | Iterable[str | Method] | None, preset: str) -> dict[str, list[Method]]:
    """The methods, grouped by the model that they share."""
    if names is None:
        names = [each for each in METHODS.values() if preset in each.presets] or METHODS
    groups = defaultdict(list)
    for method in _look_up(names, METHODS, "method"):
        if preset not in method.presets:
            raise SettingError(
                f"{method.name} runs under the preset {' or '.join(method.presets)}, not {preset!r}"
            )
        groups[method.training].append(method)
    return groups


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


def _recipe(benchmark: Benchmark, data: Dataset, settings: Settings, filters: int | None) -> Recipe:
    settings.check(data)
    if data.schema.kind != "image":
        raise DataError(f"{benchmark.name}: a benchmark's x must be uint8 images")
    if settings.preset != "paper":
        return settings.recipe(data, IMAGE_DIMENSIONS)
    recipe = paper_recipe(len(data), benchmark.episodes)
    return replace(
        recipe,
        steps=settings.steps or recipe.steps,
        context_channels=benchmark.context_channels,
        filters=filters or recipe.filters,
    )


def _scaled(recipe: Recipe, factor: float) -> Recipe:
    muon_rate = recipe.muon_rate and factor * recipe.muon_rate
    return replace(recipe, learning_rate=factor * recipe.learning_rate, muon_rate=muon_rate)


def _tune(common: Job, trainings: dict[str, list[Method]], workers: int | None) -> dict[str, float]:
    """For each training, the factor on the learning rate whose short run validates best."""
    short = replace(common.recipe, steps=max(1, round(TRIAL_SHARE * common.recipe.steps)))
    trials = {
        (name, factor): replace(
            common,
            folder=common.folder / "trials" / f"{name}-{factor:.2g}",
            methods=(Method(name, sharing[0].trains),),
            recipe=_scaled(short, factor),
            tuned=False,
            split="validation",
            scenarios=("clean",),
            shuffles=None,
        )
        for name, sharing in trainings.items()
        for factor in RATE_FACTORS
    }
    list(_finish(list(trials.values()), workers))

    def accuracy(trial: Job) -> float:
        file = trial.file(trial.methods[0], "clean")
        return results.load(file, Result).average if file.exists() else -1  # it diverged

    return {name: max(RATE_FACTORS, key=lambda f: accuracy(trials[name, f])) for name in trainings}


def _finish(jobs: Sequence[Job], workers: int | None) -> Iterator[str | None]:
    """Run the unfinished jobs, and yield for each why it failed, if it did."""
    left = [job for job in jobs if any(job.unscored())]
    log.info("%d of %d runs are left to train or score.", len(left), len(jobs))
    for k, (job, failure) in enumerate(run_jobs(left, workers), 1):
        log.info("%d of %d: %s %s", k, len(left), job.folder.name, failure or "is done.")
        yield failure and f"{job.folder.name}: {failure}"


def _other_results(out: Path, dataset: str) -> list[Result]:
    file = out / "results.json"
    earlier = results.load(file, list[Result]) if file.exists() else []
    return [result for result in earlier if result.dataset != dataset]


def _publish(common: Job) -> list[Result]:
    """All that is finished under these settings, beside the other data sets' latest results."""
    files = (common.out / common.folder).glob(f"*/{common.scores}/[!.]*.json")
    found = [results.load(file, Result) for file in files]
    order = list(SCENARIOS)
    found.sort(key=lambda result: (order.index(result.scenario), result.method, result.seed))
    found = results.with_gains(found)
    if found:
        everything = _other_results(common.out, common.dataset) + found
        results.save(common.out / "results.json", everything)
        write_report(everything, common.out / "report.html")
    return found
