"""The assessment report and its charts."""

from functools import partial
from os import PathLike

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from acclimate.evaluation.report import ACCENT, MUTED, OURS, chart, render
from acclimate.training.assessment import NAMES, Assessment
from acclimate.training.cross_validation import ADAPTIVE, STATIC

MOST_BARS = 200


def page(result: Assessment, path: str | PathLike[str] | None) -> str:
    leads = [entry.lead for entry in result.methods.values() if entry.lead]
    return render(
        "assessment.html",
        path,
        package=__package__,
        title="Does adapting help?",
        intro=result.reason,
        result=result,
        names=NAMES,
        ours=result.methods[ADAPTIVE],
        static=result.methods[STATIC],
        reach=max(abs(end) for lead in leads for end in lead.interval or [lead.mean]),
        streams=chart(partial(_streams, result), "Gain of each stream"),
        opening=chart(partial(_opening, result), "Gain by position in a new stream"),
    )


def _streams(result: Assessment, axes: Axes) -> None:
    ours, static = (result.methods[name].per_stream for name in (ADAPTIVE, STATIC))
    gains = np.sort([ours[stream] - static[stream] for stream in ours])
    ranks = np.linspace(0, len(gains) - 1, min(len(gains), MOST_BARS)).round().astype(int)
    colours = [ACCENT if gain < 0 else OURS for gain in gains[ranks]]
    axes.bar(ranks + 1, gains[ranks], 0.85 * len(gains) / len(ranks), color=colours)
    _label(axes, "Streams, from the most harmed to the most helped")


def _opening(result: Assessment, axes: Axes) -> None:
    gains = np.array(result.gain_by_position)
    position = np.arange(1, len(gains) + 1)
    axes.plot(position, gains, ".", c=OURS, alpha=0.35, label="at this sample")
    axes.plot(position, gains.cumsum() / position, c=OURS, label="mean so far")
    _label(axes, "Samples seen")


def _label(axes: Axes, across: str) -> None:
    axes.axhline(0, c=MUTED, lw=1)
    axes.set(xlabel=across, ylabel="Gain over the static twin, points")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
