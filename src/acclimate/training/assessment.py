"""The answer to "does adapting help me?", and the one rule that gives it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Literal, NamedTuple, cast

import msgspec
import numpy as np

from acclimate.data.samples import Samples
from acclimate.evaluation import Gain, Score, score_folds, summary
from acclimate.evaluation.scenarios import EPISODE
from acclimate.messages import printable
from acclimate.training.baselines import Swapped, with_donors
from acclimate.training.config import TrainConfig

LEVEL = 0.95
TOLERATED_LOSS = 0.5  # points, in the file's own order
LABELLED_SHARES = 0, 0.01, 0.1, 0.3, 1

METHODS = {
    "blend": "what fit would ship",
    "static": "the best blend that does not adapt",
    "scores": "your own scores",
    "trees": "static boosted trees",
    "linear": "a static linear model",
    "swapped": "the blend on another stream's context",
    "uncertainty": "one adaptive network",
    "cumsum": "that network with u = 1",
    "normalised": "a network behind per-stream normalisation",
}

Verdict = Literal["helps", "hurts", "unclear"]


class Fold(NamedTuple):
    predictors: Mapping[str, Any]  # by method
    held_out: Samples


class Entry(Score, frozen=True, kw_only=True):
    """One method's score on held-out streams, and the blend's leads over it."""

    lead: Gain | None = None  # in points
    log_loss_lead: Gain | None = None  # in nats saved


class WithLabels(msgspec.Struct, frozen=True):
    """The blend on whole streams, when shown a share of the labels, each after its own answer."""

    labelled: float
    average: float
    log_loss: float


class Assessment(msgspec.Struct, frozen=True, kw_only=True):
    """Gains are the blend's over the best static blend, averaged over held-out streams.

    They are in percentage points, and those of the log loss in nats saved.
    """

    verdict: Verdict
    reason: str
    gain: float
    interval: tuple[float, float]
    log_loss_gain: float
    log_loss_interval: tuple[float, float]
    level: float = LEVEL
    error_rate: float = round((1 - LEVEL) / 2, 6)  # of "helps", where streams do not differ
    order: Literal["time", "shuffled"]
    gain_in_file_order: float | None  # where there is no time column
    harmed: dict[str, float]  # the worst first
    break_even: int | None  # samples after which a new stream has made up for its start
    gain_by_position: list[float]
    with_labels: list[WithLabels]
    methods: dict[str, Entry]
    folds: int
    steps: int
    seed: int
    augmented: bool

    def __repr__(self) -> str:
        return f"<Assessment: {self.verdict}, {self.methods['static'].lead}>"

    def __str__(self) -> str:
        blend, curve = self.methods["blend"], self.with_labels
        leads = [
            [name, str(entry.lead), f"{entry.log_loss_lead:.3f}"]
            for name, entry in self.methods.items()
            if entry.lead
        ]
        bought = [
            ["accuracy", *(f"{each.average:.2f}" for each in curve)],
            ["log loss", *(f"{each.log_loss:.3f}" for each in curve)],
        ]
        worst = [f"{printable(name)} ({gain:+.1f})" for name, gain in list(self.harmed.items())[:5]]
        parts = [
            "\n".join([f"Verdict: {self.verdict}. {self.reason}", *summary.cautions(blend)]),
            summary.comparison({f"{METHODS[k]} ({k})": each for k, each in self.methods.items()}),
            summary.table(["the blend's lead (95% interval)", "points", "nats saved"], leads),
            summary.table(["labels shown", *(f"{each.labelled:.0%}" for each in curve)], bought),
            summary.details(blend),
            f"Streams harmed: {len(self.harmed)} of {len(blend.per_stream)}. {', '.join(worst)}",
        ]
        return "\n\n".join(parts).rstrip() + f"\nBreak-even: {self.break_even_text}."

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
        from acclimate.evaluation.report import render  # Matplotlib is slow to import

        title, package = "Does adapting help?", "acclimate.training"
        values: dict[str, Any] = {"intro": self.reason, "result": self, "names": METHODS}
        return render("assessment.html", path, title=title, package=package, **values)


def judge(folds: Sequence[Fold], timed: bool, config: TrainConfig) -> Assessment:
    seed, scenario = config.seed, "recorded" if timed else "clean"

    def recorded(method: str, arrange: Callable[[Samples], Samples], labelled: float = 0) -> Score:
        pairs = [(fold.predictors[method], arrange(fold.held_out)) for fold in folds]
        return score_folds(pairs, "recorded", labelled=labelled, seed=seed)

    methods = _entries(folds, scenario, seed)
    blend, static, swapped = (methods[name] for name in ("blend", "static", "swapped"))
    # From a fresh start and in the file's order: the usual scenario has given one of the two.
    arrange = _cut if timed else lambda samples: samples
    ours, theirs = (recorded(method, arrange) for method in ("blend", "static"))
    in_file_order = None if timed else ours.average - theirs.average
    ours, theirs = (ours, theirs) if timed else (blend, static)
    by_position = np.subtract(ours.by_position.accuracy, theirs.by_position.accuracy)
    behind = np.flatnonzero(by_position.cumsum() < 0)
    break_even = int(behind[-1]) + 2 if len(behind) else 1

    arrange = (lambda samples: samples) if timed else lambda samples: _shuffled(samples, seed)
    taught = {share: recorded("blend", arrange, share) for share in LABELLED_SHARES}
    gains = {name: blend.per_stream[name] - each for name, each in static.per_stream.items()}
    # Only the blend has no leads, and only a lone stream gives no interval.
    points, nats, over_swapped = cast(
        Any, (static.lead, static.log_loss_lead, swapped.log_loss_lead)
    )
    verdict, reason = verdict_for(nats, over_swapped, in_file_order)
    return Assessment(
        verdict=verdict,
        reason=f"{reason} Accuracy changes by {points} points.",
        gain=points.mean,
        interval=points.interval,
        log_loss_gain=nats.mean,
        log_loss_interval=nats.interval,
        order="time" if timed else "shuffled",
        gain_in_file_order=in_file_order,
        harmed={k: gains[k] for k in sorted(gains, key=gains.__getitem__) if gains[k] < 0},
        break_even=break_even if break_even <= len(by_position) else None,
        gain_by_position=by_position.tolist(),
        with_labels=[WithLabels(share, s.average, s.log_loss) for share, s in taught.items()],
        methods=methods,
        folds=len(folds),
        steps=config.steps or 0,
        seed=seed,
        augmented=config.augment,
    )


def verdict_for(
    over_static: Gain, over_swapped: Gain, in_file_order: float | None
) -> tuple[Verdict, str]:
    """From two leads in log loss, and one in points.

    Resampling streams cannot see the luck of two separate fits, nor what a blend gains merely by
    having more members. The swap can: it sets one model against itself, and where streams do not
    differ either context is as good.
    """
    saved = f"On held-out streams, adapting saves {over_static:.3f} nats of log loss"
    if over_static.verdict == "behind":
        return "hurts", f"{saved}, which is a loss."
    if over_static.verdict == "unclear":
        return "unclear", f"{saved}, which {over_static.streams} streams cannot tell from none."
    if over_swapped.verdict != "ahead":
        return "unclear", f"{saved}, but a stream's own context is not clearly the best for it."
    if in_file_order is not None and in_file_order < -TOLERATED_LOSS:
        return "unclear", f"{saved}, but costs {-in_file_order:.2f} points in the file's order."
    return "helps", f"{saved}."


def _entries(folds: Sequence[Fold], scenario: str, seed: int) -> dict[str, Entry]:
    pairs = {
        method: [(fold.predictors[method], fold.held_out) for fold in folds]
        for method in folds[0].predictors
    }
    pairs["swapped"] = [
        (Swapped(model, samples.x), with_donors(samples, seed)) for model, samples in pairs["blend"]
    ]
    blend = score_folds(pairs.pop("blend"), scenario, seed=seed)
    entries = {"blend": Entry(**msgspec.structs.asdict(blend))}
    for method in filter(pairs.__contains__, METHODS):
        rival = score_folds(pairs[method], scenario, seed=seed)
        leads = blend.versus(rival, level=LEVEL, seed=seed)
        entries[method] = Entry(
            **msgspec.structs.asdict(rival), lead=leads.gain, log_loss_lead=leads.log_loss_gain
        )
    return entries


def _cut(samples: Samples) -> Samples:
    """Each episode's worth of samples as a stream of its own."""
    streams = samples.rows_by_stream.values()
    pieces = (rows[k : k + EPISODE] for rows in streams for k in range(0, len(rows), EPISODE))
    return replace(samples, rows_by_stream={str(rows[0]): rows for rows in pieces})


def _shuffled(samples: Samples, seed: int) -> Samples:
    rng, streams = np.random.default_rng(seed), samples.rows_by_stream.items()
    return replace(samples, rows_by_stream={name: rng.permutation(rows) for name, rows in streams})
