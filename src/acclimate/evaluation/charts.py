"""Charts as inline SVG: one style, and the charts of a model's score beside its rival's."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from io import StringIO
from typing import Any

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from acclimate.evaluation.metrics import Curve, Score
from acclimate.evaluation.scenarios import CYCLE_CLEAN, CYCLE_NOISY
from acclimate.evaluation.summary import shortened

Scores = Mapping[str, Score]  # by name: the model's, then perhaps its rival's

NAMED_STREAMS, NAME_LENGTH = 14, 16  # more streams than this are charted without their names
RANKED_POINTS = 200
FIRM_BIN = 20  # a reliability bin of fewer samples is drawn, but not joined to the line
OURS, RIVAL, ACCENT, MUTED = "#1f5fbf", "#d9730d", "#c2364b", "#667085"

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a stream may be called $x$
    "svg.fonttype": "none",  # the browser draws the text, in whatever script
    "svg.hashsalt": "acclimate",  # the same result gives the same bytes
    "font.size": 10,
    "text.color": "#344054",
    "axes.prop_cycle": cycler(color=[OURS, RIVAL, "#12876f", "#8250df", ACCENT, MUTED]),
    "axes.edgecolor": "#d0d5dd",
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eaecf0",
    "xtick.color": "#d0d5dd",
    "xtick.labelcolor": MUTED,
    "ytick.left": False,
    "ytick.labelcolor": MUTED,
    "lines.linewidth": 1.8,
    "legend.frameon": False,
}


def chart(
    draw: Callable[[Axes], object], description: str, size: tuple[float, float] = (4.8, 3.1)
) -> Markup:
    """Inline SVG of what `draw` puts on the axes, with a legend for whatever it labels.

    The default size, in inches, is legible both at half a page and on a phone.
    """
    svg = StringIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = Figure(size, layout="constrained")
        axes = figure.subplots()
        draw(axes)
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside upper left", ncols=3, handlelength=1.4, columnspacing=1.4)
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(svg, format="svg", transparent=True, metadata=metadata)
    drawing = Markup(svg.getvalue().partition("<svg")[2])
    return Markup('<svg role="img" aria-label="{}"').format(description) + drawing


def by_position(axes: Axes, scores: Scores, scenario: str, label: str) -> None:
    for score, style in _styled(scores):
        curve = score.by_position
        line = np.array([curve.position, curve.accuracy])
        if scenario in ("clean", "switch"):
            axes.plot(*line, ".", c=style["c"], ms=5, mew=0, alpha=0.3)
            line = _pooled(curve)
        marker = "o" if len(curve.position) < 10 else None
        axes.plot(*line, marker=marker, **style)
    if scenario == "cycle":
        _shade_noise(score, axes)
    axes.set(xlabel=label, ylabel="Accuracy, %")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    _stop_at_100(axes)


def _pooled(curve: Curve) -> NDArray[np.float64]:
    """Means over ever wider ranges of positions: sharp where adapting starts, control later on."""
    ranges = np.unique((2 * np.log2(curve.position)).astype(int), return_inverse=True)[1]
    points = np.array([curve.position, curve.accuracy]) * curve.samples
    return np.array([np.bincount(ranges, row) for row in points]) / np.bincount(
        ranges, curve.samples
    )


def weight(axes: Axes, scores: Scores) -> None:
    score, style = next(_styled(scores))
    axes.plot(score.by_position.position, score.by_position.weight, ".-", **style)
    _shade_noise(score, axes)
    axes.set(xlabel="Position in the episode", ylabel="Mean weight")
    axes.set_ylim(0, max(axes.get_ylim()[1], 1.02))


def _shade_noise(score: Score, axes: Axes) -> None:
    last = score.by_position.position[-1]
    for start in range(CYCLE_CLEAN, last, CYCLE_CLEAN + CYCLE_NOISY):
        label = "noisy" if start == CYCLE_CLEAN else None
        end = min(start + CYCLE_NOISY, last)
        axes.axvspan(start + 0.5, end + 0.5, color=ACCENT, alpha=0.1, lw=0, label=label)


def by_stream(axes: Axes, scores: Scores) -> None:
    streams = next(iter(scores.values())).worst_streams()
    if len(streams) <= NAMED_STREAMS:
        accuracies = np.array([[score.per_stream[s] for s in streams] for score in scores.values()])
        rows = np.arange(len(streams))
        axes.hlines(rows, accuracies.min(0), accuracies.max(0), MUTED, lw=1)
        for k, (_, style) in enumerate(_styled(scores)):
            axes.plot(accuracies[k], rows, "o", ms=6 + k, **style)
        axes.set_yticks(rows, [shortened(stream, NAME_LENGTH) for stream in streams])
        axes.set(xlabel="Accuracy, %", ylim=(len(streams) - 0.5, -0.5))
        axes.set_xlim(right=min(axes.get_xlim()[1], 101))
        return
    share = np.linspace(0, 100, min(len(streams), RANKED_POINTS))
    for score, style in _styled(scores):
        ranked = np.percentile(list(score.per_stream.values()), share)
        axes.plot(share, ranked, **style)
    axes.set(xlabel="Streams from each model's worst to its best, %", ylabel="Accuracy, %")
    _stop_at_100(axes)


def reliability(axes: Axes, scores: Scores) -> None:
    axes.plot([0, 100], [0, 100], ":", c=MUTED, lw=1)
    for score, style in _styled(scores):
        claimed, reached, samples = np.array(
            [(each.confidence, each.accuracy, each.samples) for each in score.calibration.bins]
        ).T
        firm = samples >= FIRM_BIN
        axes.plot(claimed[firm], reached[firm], **style)
        area = 12 + 160 * samples / score.scored
        axes.scatter(
            claimed, reached, area, c=style["c"], lw=0, zorder=style["zorder"], clip_on=False
        )
    axes.set(xlabel="Confidence, %", ylabel="Accuracy, %", xlim=(0, 103), ylim=(0, 103))


def abstention(axes: Axes, scores: Scores) -> None:
    for score, style in _styled(scores):
        points = np.array([(each.answered, each.accuracy) for each in score.by_confidence])
        axes.plot(*points.T, ".-", **style)
    axes.set(xlabel="Samples answered, %", ylabel="Accuracy, %", xlim=(0, 103))
    _stop_at_100(axes)


def gain_by_stream(axes: Axes, ours: Score, static: Score) -> None:
    gains = np.sort([ours.per_stream[name] - each for name, each in static.per_stream.items()])
    ranks = np.linspace(0, len(gains) - 1, min(len(gains), RANKED_POINTS)).round().astype(int)
    colours = [ACCENT if gain < 0 else OURS for gain in gains[ranks]]
    axes.bar(ranks + 1, gains[ranks], 0.85 * len(gains) / len(ranks), color=colours)
    _label_gain(axes, "Streams, from the most harmed to the most helped")


def gain_by_position(axes: Axes, gains: Sequence[float]) -> None:
    position = np.arange(1, len(gains) + 1)
    axes.plot(position, gains, ".", c=OURS, alpha=0.35, label="at this sample")
    axes.plot(position, np.cumsum(gains) / position, c=OURS, label="mean so far")
    _label_gain(axes, "Samples seen")


def with_labels(axes: Axes, curve: Sequence[Any], field: str, label: str) -> None:
    axes.plot(
        [f"{each.labelled:.0%}" for each in curve], [getattr(each, field) for each in curve], "o-"
    )
    axes.set(xlabel="Labels shown", ylabel=label)


def _label_gain(axes: Axes, across: str) -> None:
    axes.axhline(0, c=MUTED, lw=1)
    axes.set(xlabel=across, ylabel="Gain over the static blend, points")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def _styled(scores: Scores) -> Iterator[tuple[Score, dict[str, Any]]]:
    for k, (name, score) in enumerate(scores.items()):
        yield score, {"c": f"C{k}", "label": name, "zorder": 3 - k}


def _stop_at_100(axes: Axes) -> None:
    low, high = axes.get_ylim()
    margin = (high - low) / 40
    axes.set_ylim(max(low, -margin), min(high, 100 + margin))
