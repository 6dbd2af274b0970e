"""A stream's health, read from its state. The graph keeps the statistics, and this judges them."""

from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
from msgspec import UNSET, Struct
from numpy.typing import NDArray

from acclimate.messages import quoted
from acclimate.model.manifest import HealthConfig, Manifest

Floats = NDArray[np.floating[Any]]
AlertKind = Literal["frozen", "missing", "shifted", "unfamiliar"]
ALERT_KINDS: tuple[AlertKind, ...] = get_args(AlertKind)

MISSING = 1024.0  # stands for a missing value, and is beyond any prepared one
WARM_UP = 10  # samples before a mean is judged
MOST_CULPRITS = 4


class Alert(Struct, frozen=True):
    kind: AlertKind
    column: str | None  # or channel; unfamiliar input has none
    message: str


class Health(Struct, frozen=True, kw_only=True):
    """Shares are from 0 to 1, and `None` until there is a sample or a label to take them from."""

    confidence: float | None  # of about the last 25 answers
    accuracy: float | None  # on the labels so far, each judged before it was learned
    labelled: int
    alerts: tuple[Alert, ...]


class Statistics(NamedTuple):
    """The monitor's state for N streams, as arrays or tensors. Its order is a lasting format."""

    # N x columns. A level is a value's log magnitude less training's mean, softly bounded.
    last: Any  # value
    run: Any  # samples in a row that had it
    recent: Any  # a sum of levels in which the latest count most
    past: Any  # one in which the earliest do, so that a lasting fault never becomes normal
    # N x 1
    confidence: Any  # weighted as `recent` is
    seen: Any
    labelled: Any
    correct: Any

    @staticmethod
    def widths(columns: int) -> list[int]:
        return [columns] * 4 + [1] * 4

    @classmethod
    def of(cls, states: NDArray[Any], columns: int, offset: int = 0) -> Self:
        ends = offset + np.cumsum([0, *cls.widths(columns)])
        return cls(*np.split(states, ends, axis=-1)[1:-1])


def health_of(manifest: Manifest, state: NDArray[Any]) -> Health | None:
    """The health in one stream's state, or `None` if the model keeps none."""
    if (config := manifest.health) is UNSET:
        return None
    stats = Statistics.of(state.reshape(1, -1), len(config.distance), config.offset)
    seen, labelled = stats.seen.item(), stats.labelled.item()
    confidence = _mean(stats.confidence, config.recent_decay, stats.seen).item()
    return Health(
        confidence=min(confidence, 1.0) if seen else None,
        accuracy=stats.correct.item() / labelled if labelled else None,
        labelled=int(labelled),
        alerts=tuple(
            _alert(config, kind, k, int(stats.run[0, k]))
            for kind, raised in find_alerts(config, stats).items()
            for k in np.flatnonzero(raised).tolist()
        ),
    )


def count_alerts(manifest: Manifest, states: NDArray[Any]) -> dict[AlertKind, int]:
    """How many of these streams have an alert of each kind."""
    counts = dict.fromkeys(ALERT_KINDS, 0)
    if (config := manifest.health) is not UNSET and len(states):
        stats = Statistics.of(states, len(config.distance), config.offset)
        for kind, raised in find_alerts(config, stats).items():
            counts[kind] = int(raised.any(axis=1).sum())
    return counts


def worst_first(health: Health) -> tuple[int, float]:
    """A sort key: the most alerts, then the lowest accuracy, or confidence if it has no labels."""
    known = [share for share in (health.accuracy, health.confidence) if share is not None]
    return -len(health.alerts), known[0] if known else 1.0


def find_alerts(config: HealthConfig, stats: Statistics) -> dict[AlertKind, NDArray[np.bool_]]:
    """For each kind, which stream has it in which column. A column has one kind at most."""
    absent, usual = stats.last == MISSING, stats.last == np.array(config.usual_value, np.float32)
    limit = np.select([absent, usual], [config.missing_run, config.usual_run], config.other_run)
    stuck = (stats.run >= limit) & ~((stats.run == stats.seen) & config.may_be_constant)
    # The sum starts at training's level, which keeps a few odd first samples from looking far.
    far = np.abs(stats.recent) > config.distance
    if not config.columns:
        return {"unfamiliar": (stuck | far).any(axis=1, keepdims=True)}
    change = change_of(stats, config.recent_decay, config.past_decay)
    size = np.abs(change)
    telling = (size > config.change) | _unexplained(config, change)
    shifted = far & (size > config.least_change) & telling & ~stuck
    return {"frozen": stuck & ~absent, "missing": stuck & absent, "shifted": shifted}


def _unexplained(config: HealthConfig, change: Floats) -> NDArray[np.bool_]:
    """The columns whose change the others do not account for. A fault also upsets what is expected
    of related columns, so the likeliest culprit is corrected before the next is sought."""
    found, corrected = np.zeros(change.shape, bool), change.copy()
    for _ in range(MOST_CULPRITS):
        residual = corrected @ config.residual_matrix
        excess = residual / config.unexplained_change
        culprit = np.arange(len(change)), np.abs(excess).argmax(axis=1)
        found[culprit] |= np.sign(change[culprit]) * excess[culprit] > 1
        corrected[culprit] -= residual[culprit]
    return found


def change_of(stats: Statistics, recent_decay: float, past_decay: float) -> Floats:
    """Each column's recent level less that of the stream's own past."""
    recent = _mean(stats.recent, recent_decay, stats.seen)
    return (recent - _mean(stats.past, past_decay, stats.seen)) * (stats.seen >= WARM_UP)


def _mean(total: Floats, decay: float, seen: Floats) -> Floats:
    return total / (1 - decay ** np.maximum(seen, 1))


def _alert(config: HealthConfig, kind: AlertKind, k: int, run: int) -> Alert:
    if kind == "unfamiliar":
        return Alert(kind, None, "recent samples are unlike those of training")
    finding = {
        "frozen": f"has had one value for {run:,} samples",
        "missing": f"has had no known value for {run:,} samples",
        "shifted": "is far from both training and this stream's past",
    }[kind]
    return Alert(kind, config.columns[k], f"{config.noun} {quoted(config.columns[k])} {finding}")
