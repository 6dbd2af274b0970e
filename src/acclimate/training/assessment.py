"""The answer to "does adapting help me?", and the one rule that gives it."""

from os import PathLike
from typing import Any, Literal

import msgspec
import numpy as np

from acclimate.evaluation import Gain, Score, paired_gain, worst_tenth
from acclimate.messages import natural_sorted, printable
from acclimate.training.cross_validation import (
    ADAPTIVE,
    CUMSUM,
    NORMALISED,
    OPENING,
    STATIC,
    SWAPPED,
    HeldOut,
)

LEVEL = 0.95
TOLERATED_LOSS = 0.5  # points, in the file's own order

NAMES = {
    ADAPTIVE: "adaptive",
    STATIC: "static twin",
    CUMSUM: "adaptive with u = 1",
    NORMALISED: "per-stream normalisation",
    SWAPPED: "another stream's context",
}

Verdict = Literal["helps", "hurts", "unclear"]


class Entry(msgspec.Struct, frozen=True):
    """One method's held-out accuracy, in percent."""

    average: float
    worst: float
    worst_tenth: float
    lead: Gain | None  # of the adaptive model over this method
    per_stream: dict[str, float]


class Assessment(msgspec.Struct, frozen=True, kw_only=True):
    """Gains are in percentage points over the static twin, averaged over held-out streams."""

    verdict: Verdict
    reason: str
    gain: float
    interval: tuple[float, float]
    level: float = LEVEL
    error_rate: float = round((1 - LEVEL) / 2, 6)  # of "helps", where streams do not differ
    order: Literal["time", "shuffled"]
    gain_in_file_order: float | None  # where there is no time column
    harmed: dict[str, float]  # the worst first
    break_even: int | None  # samples after which a new stream has made up for its start
    gain_by_position: list[float]
    methods: dict[str, Entry]
    folds: int
    steps: int
    seed: int
    augmented: bool

    def __repr__(self) -> str:
        return f"<Assessment: {self.verdict}, {self.methods[STATIC].lead}>"

    def __str__(self) -> str:
        streams = len(self.methods[STATIC].per_stream)
        lines = [f"Verdict: {self.verdict}. {self.reason}", ""]
        lines.append(
            f"{'held-out accuracy, %':39}average   worst   lead of adaptive (95% interval)"
        )
        for name, entry in self.methods.items():
            lead = entry.lead or ""
            title = f"{NAMES[name]} ({name})"
            lines.append(f"{title:39}{entry.average:7.2f}{entry.worst:8.2f}   {lead}".rstrip())
        worst = [f"{printable(name)} ({gain:+.1f})" for name, gain in list(self.harmed.items())[:5]]
        lines += [
            "",
            f"Streams harmed: {len(self.harmed)} of {streams}. {', '.join(worst)}".strip(),
        ]
        return "\n".join([*lines, f"Break-even: {self.break_even_text}."])

    @property
    def break_even_text(self) -> str:
        if self.verdict != "helps":  # the curve of a gain that is not there crosses zero by chance
            return "none to report, since adapting was not shown to help"
        if self.break_even is None:
            return f"not within a stream's first {len(self.gain_by_position)} samples"
        return f"from sample {self.break_even} of a stream"

    def to_dict(self) -> dict[str, Any]:
        return msgspec.json.decode(msgspec.json.encode(self))

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """A self-contained report, also written to `path` if there is one."""
        from acclimate.training.assessment_page import page

        return page(self, path)


def judge(scores: HeldOut, *, folds: int, steps: int, augmented: bool) -> Assessment:
    ours = scores.accuracy[ADAPTIVE]
    leads = {
        name: paired_gain(ours, theirs, level=LEVEL, seed=scores.seed)
        for name, theirs in scores.accuracy.items()
        if name != ADAPTIVE
    }
    in_order = scores.in_file_order
    recorded = paired_gain(in_order[ADAPTIVE], in_order[STATIC]).mean if in_order else None
    verdict, reason = verdict_for(leads[STATIC], leads[SWAPPED], recorded)
    gains = {name: ours[name] - scores.accuracy[STATIC][name] for name in ours}
    by_position = _by_position(scores.openings[ADAPTIVE]) - _by_position(scores.openings[STATIC])
    behind = np.flatnonzero(by_position.cumsum() < 0)
    break_even = int(behind[-1]) + 2 if len(behind) else 1
    interval = leads[STATIC].interval
    assert interval is not None  # there are at least two streams
    return Assessment(
        verdict=verdict,
        reason=reason,
        gain=leads[STATIC].mean,
        interval=interval,
        order="time" if scores.timed else "shuffled",
        gain_in_file_order=recorded,
        harmed={
            name: gains[name] for name in sorted(gains, key=gains.__getitem__) if gains[name] < 0
        },
        break_even=break_even if break_even <= len(by_position) else None,
        gain_by_position=by_position.tolist(),
        methods={name: _entry(each, leads.get(name)) for name, each in scores.accuracy.items()},
        folds=folds,
        steps=steps,
        seed=scores.seed,
        augmented=augmented,
    )


def verdict_for(
    over_static: Gain, over_swapped: Gain, recorded: float | None
) -> tuple[Verdict, str]:
    """Resampling streams cannot see the luck of two separate trainings. The swap can: it sets
    one model against itself, and where streams do not differ either context is as good."""
    gain = f"Adapting changes held-out accuracy by {over_static} points"
    if over_static.verdict == "behind":
        return "hurts", f"{gain}."
    if over_static.verdict == "unclear":
        return "unclear", f"{gain}, which {over_static.streams} streams cannot tell from none."
    if over_swapped.verdict != "ahead":
        return (
            "unclear",
            f"{gain}, but a stream's own context is not clearly better than another's.",
        )
    if recorded is not None and recorded < -TOLERATED_LOSS:
        return "unclear", f"{gain} on shuffled streams, but by {recorded:+.2f} in the file's order."
    return "helps", f"{gain}."


def _entry(per_stream: dict[str, float], lead: Gain | None) -> Entry:
    values = list(per_stream.values())
    ordered = {name: per_stream[name] for name in natural_sorted(per_stream)}
    return Entry(float(np.mean(values)), min(values), worst_tenth(values), lead, ordered)


def _by_position(scores: list[Score]) -> np.ndarray[Any, Any]:
    """Accuracy at each early position, each fold counting by its samples there."""
    right, count = np.zeros((2, OPENING))
    for curve in (each.by_position for each in scores):
        at = np.array(curve.position) - 1
        right[at] += np.multiply(curve.accuracy, curve.samples)
        count[at] += curve.samples
    return right[count > 0] / count[count > 0]
