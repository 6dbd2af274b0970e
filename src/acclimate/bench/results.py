"""The results of a benchmark, and their summary over seeds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import sqrt
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from acclimate.errors import DataError
from acclimate.evaluation import Gain, Score, paired_gain
from acclimate.files import replacing

T = TypeVar("T")


class Training(Struct, frozen=True, kw_only=True):
    preset: str
    steps: int
    augment: bool
    filters: int | None  # of the paper's networks
    learning_rate: float
    seconds: float
    resumed: bool  # if so, `seconds` covers only the last stretch
    device: str
    versions: dict[str, str]


class Result(Struct, frozen=True, kw_only=True):
    """One method and seed in one scenario. Accuracies are in percent, gains in points."""

    dataset: str
    method: str
    seed: int
    scenario: str
    average: float
    worst: float
    gain: Gain | None = None  # over `static` with the same seed, orders and noise
    looks_ahead: bool
    tuned: bool
    test_rate: float | None = None  # of the gradient steps that `tent` and `ttt` take
    split: str
    shuffles: int
    noise: float
    note: str
    data_sha256: str
    folder: str  # of the trained model, within the output folder
    scoring_seconds: float
    training: Training
    score: Score


def load(file: Path, layout: type[T]) -> T:
    try:
        return msgspec.json.decode(file.read_bytes(), type=layout)
    except msgspec.DecodeError as error:
        raise DataError(
            f"{file} is damaged or not this benchmark's; move it, or choose another --out: {error}"
        ) from None


def save(file: Path, content: Any) -> None:
    with replacing(file) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(content), indent=1))


def with_gains(results: Sequence[Result]) -> list[Result]:
    twins = {(r.seed, r.scenario): r.score.per_stream for r in results if r.method == "static"}
    return [
        replace(r, gain=paired_gain(r.score.per_stream, twins[r.seed, r.scenario], seed=r.seed))
        if r.method != "static" and (r.seed, r.scenario) in twins
        else r
        for r in results
    ]


class Summary:
    """One method in one scenario, over its seeds."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.results = results
        self.looks_ahead = results[0].looks_ahead
        self.learning_rate = results[0].training.learning_rate
        self.mean = fmean(each.average for each in results)
        self.average = spread([each.average for each in results])
        self.worst = spread([each.worst for each in results])
        gains = [each.gain.mean for each in results if each.gain]
        self.gain = spread(gains, "+") if gains else ""


def spread(values: Sequence[float], sign: str = "") -> str:
    """The mean and its standard error."""
    mean = f"{fmean(values):{sign}.2f}"
    if len(values) == 1:
        return f"{mean} (no interval)"
    return f"{mean} ± {stdev(values) / sqrt(len(values)):.2f}"


def summarise(results: Iterable[Result]) -> dict[str, dict[str, Summary]]:
    """One data set's results by scenario and then by method, the best method first."""
    groups: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        groups[result.scenario][result.method].append(result)
    summaries = {}
    for scenario, methods in groups.items():
        rows = {method: Summary(seeds) for method, seeds in methods.items()}
        summaries[scenario] = dict(sorted(rows.items(), key=lambda row: -row[1].mean))
    return summaries


def describe(result: Result) -> str:
    """The settings that all of a data set's results share."""
    training = result.training
    facts = [
        f"{training.preset} preset",
        training.filters and f"{training.filters} filters",
        f"{training.steps:,} steps",
        not training.augment and "no augmentation",
        "the best of three learning rates"
        if result.tuned
        else f"learning rate {training.learning_rate:.2g}",
        f"{result.split} split",
        result.shuffles > 1 and f"{result.shuffles} shuffles",
    ]
    return f"{', '.join(fact for fact in facts if isinstance(fact, str))}. {result.note}".strip()


def as_text(results: Sequence[Result]) -> str:
    lines = [f"{results[0].dataset}: {describe(results[0])}"]
    for scenario, methods in summarise(results).items():
        rows = [(scenario, "seeds", "average", "worst", "over static")] + [
            (method + " *" * s.looks_ahead, str(len(s.results)), s.average, s.worst, s.gain)
            for method, s in methods.items()
        ]
        lines += ["", *("{:<15}{:<7}{:<22}{:<22}{}".format(*row).rstrip() for row in rows)]
    if any(result.looks_ahead for result in results):
        lines += ["", "* looks ahead within an episode"]
    return "\n".join(lines)
