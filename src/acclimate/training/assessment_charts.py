"""The charts of an assessment's report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from acclimate.evaluation import Score
from acclimate.evaluation.charts import ACCENT, MUTED, OURS

MOST_BARS = 200


def gain_by_stream(axes: Axes, ours: Score, static: Score) -> None:
    gains = np.sort([ours.per_stream[name] - each for name, each in static.per_stream.items()])
    ranks = np.linspace(0, len(gains) - 1, min(len(gains), MOST_BARS)).round().astype(int)
    colours = [ACCENT if gain < 0 else OURS for gain in gains[ranks]]
    axes.bar(ranks + 1, gains[ranks], 0.85 * len(gains) / len(ranks), color=colours)
    _label(axes, "Streams, from the most harmed to the most helped")


def gain_by_position(axes: Axes, gains: Sequence[float]) -> None:
    position = np.arange(1, len(gains) + 1)
    axes.plot(position, gains, ".", c=OURS, alpha=0.35, label="at this sample")
    axes.plot(position, np.cumsum(gains) / position, c=OURS, label="mean so far")
    _label(axes, "Samples seen")


def with_labels(axes: Axes, curve: Sequence[Any], field: str, label: str) -> None:
    axes.plot(
        [f"{each.labelled:.0%}" for each in curve], [getattr(each, field) for each in curve], "o-"
    )
    axes.set(xlabel="Labels shown", ylabel=label)


def _label(axes: Axes, across: str) -> None:
    axes.axhline(0, c=MUTED, lw=1)
    axes.set(xlabel=across, ylabel="Gain over the static blend, points")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
