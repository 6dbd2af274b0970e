"""The evaluation report and its charts."""

from functools import partial
from os import PathLike

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from acclimate.evaluation.metrics import Curve, Score
from acclimate.evaluation.report import ACCENT, MUTED, OURS, RIVAL, chart, render
from acclimate.evaluation.result import Evaluation
from acclimate.evaluation.scenarios import CYCLE_CLEAN, CYCLE_NOISY, SCENARIOS

NAMED_STREAMS, NAME_LENGTH = 14, 16  # more streams than this are charted without their names
LISTED_STREAMS, RANKED_POINTS = 10, 200
FIRM_BIN = 20  # a reliability bin of fewer samples is drawn, but not joined to the line
BY_POSITION = {
    "clean": "Position in the episode",
    "recorded": "Position in the stream",
    "switch": "Samples since the switch",
    "cycle": "Position in the episode",
}

Series = list[tuple[str, str, Score]]  # name, colour and score of the model, then of its rival


def page(result: Evaluation, path: str | PathLike[str] | None, title: str, intro: str) -> str:
    def series(scenario: str) -> Series:
        score = result.scenarios[scenario]
        ours = (result.model.name, OURS, score)
        if result.against and score.against:
            return [ours, (result.against.name, RIVAL, score.against)]
        return [ours]

    headline = series(result.headline)
    # Without a time column, `recorded` is only the file's order, and its curve says little.
    shown = [
        name
        for name in BY_POSITION
        if name in result.scenarios and (name != "recorded" or name == result.headline)
    ]
    positions = {
        name: chart(partial(_accuracy, series(name), name), f"Accuracy by position, {name}")
        for name in shown
    }
    weight = None
    if "cycle" in result.scenarios:
        weight = chart(partial(_weight, series("cycle")[0]), "Weight along a noisy stream")
    gains = [score.gain for score in result.scenarios.values() if score.gain]
    return render(
        "evaluation.html",
        path,
        title=title,
        intro=intro,
        result=result,
        catalogue=SCENARIOS,
        headline=headline,
        reach=max((abs(x) for gain in gains for x in gain.interval or [gain.mean]), default=0),
        hardest=_worst_first(headline)[:LISTED_STREAMS],
        positions=positions,
        weight=weight,
        streams=chart(partial(_streams, headline), "Accuracy of each stream"),
        reliability=chart(partial(_reliability, headline), "Accuracy against confidence"),
    )


def _worst_first(series: Series) -> list[str]:
    per_stream = series[0][2].per_stream
    return sorted(per_stream, key=per_stream.__getitem__)


def _accuracy(series: Series, scenario: str, axes: Axes) -> None:
    for k, (name, colour, score) in enumerate(series):
        curve = score.by_position
        line = np.array([curve.position, curve.accuracy])
        if scenario in ("clean", "switch"):
            axes.plot(*line, ".", c=colour, ms=5, mew=0, alpha=0.3)
            line = _pooled(curve)
        marker = "o" if len(curve.position) < 10 else None
        axes.plot(*line, c=colour, label=name, marker=marker, zorder=3 - k)
    if scenario == "cycle":
        _shade_noise(series[0][2], axes)
    axes.set(xlabel=BY_POSITION[scenario], ylabel="Accuracy, %")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    _stop_at_100(axes)


def _pooled(curve: Curve) -> NDArray[np.float64]:
    """Means over ever wider ranges of positions: sharp where adapting starts, calm later on."""
    ranges = np.unique((2 * np.log2(curve.position)).astype(int), return_inverse=True)[1]
    points = np.array([curve.position, curve.accuracy]) * curve.samples
    return np.array([np.bincount(ranges, row) for row in points]) / np.bincount(
        ranges, curve.samples
    )


def _weight(ours: tuple[str, str, Score], axes: Axes) -> None:
    name, colour, score = ours
    axes.plot(score.by_position.position, score.by_position.weight, ".-", c=colour, label=name)
    _shade_noise(score, axes)
    axes.set(xlabel=BY_POSITION["cycle"], ylabel="Mean weight")
    axes.set_ylim(0, max(axes.get_ylim()[1], 1.02))


def _shade_noise(score: Score, axes: Axes) -> None:
    last = score.by_position.position[-1]
    for start in range(CYCLE_CLEAN, last, CYCLE_CLEAN + CYCLE_NOISY):
        label = "noisy" if start == CYCLE_CLEAN else None
        end = min(start + CYCLE_NOISY, last)
        axes.axvspan(start + 0.5, end + 0.5, color=ACCENT, alpha=0.1, lw=0, label=label)


def _streams(series: Series, axes: Axes) -> None:
    streams = _worst_first(series)
    if len(streams) <= NAMED_STREAMS:
        accuracies = np.array([[score.per_stream[s] for s in streams] for *_, score in series])
        rows = np.arange(len(streams))
        axes.hlines(rows, accuracies.min(0), accuracies.max(0), MUTED, lw=1)
        for k, (name, colour, _) in enumerate(series):
            axes.plot(accuracies[k], rows, "o", c=colour, label=name, ms=6 + k, zorder=3 - k)
        axes.set_yticks(rows, [_short(stream) for stream in streams])
        axes.set(xlabel="Accuracy, %", ylim=(len(streams) - 0.5, -0.5))
        axes.set_xlim(right=min(axes.get_xlim()[1], 101))
        return
    share = np.linspace(0, 100, min(len(streams), RANKED_POINTS))
    for k, (name, colour, score) in enumerate(series):
        ranked = np.percentile(list(score.per_stream.values()), share)
        axes.plot(share, ranked, c=colour, label=name, zorder=3 - k)
    axes.set(xlabel="Streams from each model's worst to its best, %", ylabel="Accuracy, %")
    _stop_at_100(axes)


def _reliability(series: Series, axes: Axes) -> None:
    axes.plot([0, 100], [0, 100], ":", c=MUTED, lw=1)
    for k, (name, colour, score) in enumerate(series):
        claimed, reached, samples = np.array(
            [(each.confidence, each.accuracy, each.samples) for each in score.calibration.bins]
        ).T
        firm = samples >= FIRM_BIN
        axes.plot(claimed[firm], reached[firm], c=colour, label=name, zorder=3 - k)
        area = 12 + 160 * samples / score.scored
        axes.scatter(claimed, reached, area, c=colour, lw=0, zorder=3 - k, clip_on=False)
    axes.set(xlabel="Confidence, %", ylabel="Accuracy, %", xlim=(0, 103), ylim=(0, 103))


def _stop_at_100(axes: Axes) -> None:
    low, high = axes.get_ylim()
    margin = (high - low) / 40
    axes.set_ylim(max(low, -margin), min(high, 100 + margin))


def _short(name: str) -> str:
    """One line that fits beside a chart. Ids often differ only at their end, so that is kept."""
    name, half = " ".join(name.split()), NAME_LENGTH // 2
    return name if len(name) <= NAME_LENGTH else f"{name[: half - 1]}…{name[-half:]}"
