"""Markdown tables, and figures held against their targets."""

from math import floor, log10
from typing import NamedTuple


class Target(NamedTuple):
    name: str
    measured: float
    goal: float
    at_most: bool = False

    @property
    def met(self):
        return self.measured <= self.goal if self.at_most else self.measured >= self.goal

    def row(self):
        goal = f"{'at most' if self.at_most else 'at least'} {self.goal:,}"
        return [self.name, self.measured, goal, "met" if self.met else "**missed**"]


def print_targets(targets):
    print_table(["Figure", "Measured", "Target", "Result"], [each.row() for each in targets])


def print_table(header, rows, note=""):
    for cells in header, ["---"] * len(header), *rows:
        print("|", " | ".join(map(_cell, cells)), "|")
    print(f"\n{note}\n" if note else "", flush=True)


def _cell(value):
    """A float gets three significant digits, or all of those before the point."""
    if isinstance(value, float) and value:
        magnitude = floor(log10(abs(float(f"{value:.3g}"))))
        return f"{value:,.{max(0, 2 - magnitude)}f}"
    return value if isinstance(value, str) else f"{value:,}"
