"""The report: the paper's Tables 1 and 2 and its Figure 2, as measured here."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from acclimate.bench.methods import METHODS
from acclimate.bench.published import published
from acclimate.bench.results import Result, Summary, describe, summarise
from acclimate.evaluation import SCENARIOS
from acclimate.evaluation.report import ACCENT, MUTED, OURS, RIVAL, chart, render

PAPER_SCENARIOS = ("clean", "cycle", "always")
# Each line of Figure 2 is the first of these methods that was run.
LINES = {MUTED: ("erm", "static"), RIVAL: ("arm-online",), OURS: ("uncertainty", "section3")}
ADDED_COLOURS = (ACCENT, "#8250df")  # for the best of the user's own methods
WEIGHT_COLOUR = "#12876f"


def write_report(results: Sequence[Result], path: Path) -> None:
    sections = []
    for dataset in sorted({result.dataset for result in results}):
        own = [result for result in results if result.dataset == dataset]
        table = summarise(own)
        figures = {
            scenario: chart(partial(_by_position, lines), f"Accuracy by position, {scenario}")
            for scenario in PAPER_SCENARIOS
            if (lines := _lines(table.get(scenario, {})))
        }
        methods = {name: row for rows in table.values() for name, row in rows.items()}
        sections.append(
            {
                "dataset": dataset,
                "settings": describe(own[0]),
                "table": table,
                "methods": methods,
                "figures": figures,
                "example": own[0],
            }
        )
    render(
        "bench.html",
        path,
        title="Benchmarks",
        package="acclimate.bench",
        sections=sections,
        catalogue=SCENARIOS,
        published=published,
    )


def _lines(rows: dict[str, Summary]) -> dict[str, Summary]:
    choices = {colour: [rows[n] for n in names if n in rows] for colour, names in LINES.items()}
    lines = {colour: found[0] for colour, found in choices.items() if found}
    added = (row for name, row in rows.items() if name not in METHODS)
    return lines | dict(zip(ADDED_COLOURS, added, strict=False))


def _by_position(lines: dict[str, Summary], axes: Axes) -> None:
    axes.set(xlabel="Position in the episode", ylabel="Accuracy, %")
    for colour, summary in lines.items():
        curves = [result.score.by_position for result in summary.results]
        accuracy = np.mean([curve.accuracy for curve in curves], axis=0)
        axes.plot(curves[0].position, accuracy, c=colour, label=summary.results[0].method)
        if colour == OURS:
            uncertainty = 1 - np.mean([curve.weight for curve in curves], axis=0)
            right = axes.twinx()
            right.plot(curves[0].position, uncertainty, ":", c=WEIGHT_COLOUR)
            right.set_ylabel("Uncertainty, 1 - u (dotted)", color=WEIGHT_COLOUR)
            right.set_ylim(0, 1)
            right.grid(False)
