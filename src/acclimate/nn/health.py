"""The health monitor: running statistics inside the graph, and thresholds from training streams."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.signal import lfilter
from torch import Tensor, nn

from acclimate.data.samples import Ints, Samples
from acclimate.modalities import Preprocessor
from acclimate.model.health import MISSING, Statistics, departures
from acclimate.model.manifest import HealthConfig
from acclimate.nn.health_signals import Signals, signals_for

RECENT_DECAY, PAST_DECAY = 0.95, 0.97
SATURATION = 3.0  # standard deviations; a level stays within about this, so one spike does little

SURVEYED_STREAMS, SURVEYED_VALUES, SURVEYED_SAMPLES = 100, 4_000_000, 1_000
QUANTILE = 0.95  # of the streams, so that a faulty one in training does not blind the monitor
MARGIN, LEAST_DEVIATIONS, FAR_DEVIATIONS = 1.1, 4.0, 2.0
LEAST_FACTOR, LEAST_LEVEL = 2.0, 0.6  # a shift is by this factor or this far, whichever is less
RUN_MARGIN, RUN_CHANCE, LEAST_RUN, LEAST_GAP, NEVER = 2.0, 1e-6, 20, 10, 2**30

Floats = NDArray[np.floating[Any]]


class Monitor(nn.Module):
    """Every statistic is `keep * old + gain * new`, so that one expression updates them all."""

    def __init__(self, signals: Signals, centre: Tensor, spread: Tensor) -> None:
        super().__init__()
        self.signals = signals
        self.centre, self.scale = nn.Buffer(centre), nn.Buffer(1 / (SATURATION * spread))
        self.widths = Statistics.widths(len(centre))
        self.state_size = sum(self.widths)

        def row(*values: float) -> Tensor:
            return nn.Buffer(
                torch.tensor(values).repeat_interleave(torch.tensor(self.widths))[None]
            )

        recent, past = 1 - RECENT_DECAY, 1 - PAST_DECAY
        # In the order of `Statistics`. A sample forgets and adds; a label counts in any case.
        self.forget = row(-1, -1, -recent, 0, -recent, 0, 0, 0)
        self.add = row(1, 1, recent, past, recent, 1, 0, 0)
        self.always = row(0, 0, 0, 0, 0, 0, 1.0, 1.0)
        self.ones = nn.Buffer(torch.ones(self.state_size))

    def forward(
        self, state: Tensor, x: Tensor, probabilities: Tensor, label_one_hot: Tensor, adapt: Tensor
    ) -> Tensor:
        """The new state of N streams. Where `adapt` (N x 1) is 0, only a label is counted."""
        old = Statistics(*state.split(self.widths, dim=1))
        value, magnitude = self.signals(x)
        level = self.level(magnitude)
        confidence, answer = probabilities.max(dim=1, keepdim=True)
        new = Statistics(
            last=value,
            run=torch.where(value == old.last, old.run + 1, 1.0),
            recent=level,
            past=level * PAST_DECAY**old.seen,
            confidence=confidence,
            seen=adapt,
            labelled=label_one_hot.sum(dim=1, keepdim=True),
            correct=label_one_hot.gather(1, answer),
        )
        keep, gain = self.ones.addmm(adapt, self.forget), self.always.addmm(adapt, self.add)
        return keep * state + gain * torch.cat(new, dim=1)

    def level(self, magnitude: Tensor) -> Tensor:
        level = ((magnitude.log() - self.centre) * self.scale).tanh()
        return torch.where(magnitude > self.signals.least, level, 0.0)


def fit_monitor(
    samples: Samples, preprocessor: Preprocessor, offset: int
) -> tuple[Monitor, HealthConfig]:
    """A monitor whose thresholds few of these streams would pass. It needs no labels.

    `offset` is the size of the state that comes before the monitor's.
    """
    streams = _survey(samples)
    rows, sizes = np.concatenate(streams), np.array([len(each) for each in streams])
    # Half the streams, so that the thresholds also hold for streams that this was not fitted on.
    half = np.concatenate(streams[::2])
    examples = samples.embedded[half[:: 1 + len(half) // SURVEYED_SAMPLES]]
    signals = signals_for(preprocessor, torch.tensor(examples))
    value, magnitude = signals(torch.tensor(samples.embedded[rows]))

    logs = torch.where(magnitude > signals.least, magnitude.log(), torch.nan)
    centre = logs.nanmean(0).nan_to_num()
    spread = (logs - centre).square().nanmean(0).nan_to_num().sqrt().clamp(min=1e-3)
    monitor = Monitor(signals, centre, spread)

    distance, change = _departures(monitor.level(magnitude).numpy(), sizes)
    least = np.minimum(np.log(LEAST_FACTOR) * monitor.scale.numpy(), LEAST_LEVEL)
    far_from_training, far_from_past = _shift_limits(distance, change, sizes, bool(signals.columns))
    usual, runs, constant = zip(*(_run_limits(v, sizes) for v in value.numpy().T), strict=True)
    usual_run, other_run, missing_run = zip(*runs, strict=True)
    return monitor, HealthConfig(
        offset=offset,
        noun=signals.noun,
        columns=signals.columns,
        recent_decay=RECENT_DECAY,
        past_decay=PAST_DECAY,
        far_from_training=tuple(far_from_training.tolist()),
        far_from_past=tuple(np.maximum(far_from_past, least).tolist()),
        usual_value=usual,
        usual_run=usual_run,
        other_run=other_run,
        missing_run=missing_run,
        may_be_constant=constant,
    )


def _survey(samples: Samples) -> list[Ints]:
    """The rows of some streams; of a long one, its start and its end."""
    streams = list(samples.rows_by_stream.values())
    budget = max(SURVEYED_VALUES // max(samples.embedded[0].size, 40), SURVEYED_SAMPLES)
    count = min(len(streams), SURVEYED_STREAMS, budget // 100)
    streams = [streams[k] for k in np.linspace(0, len(streams) - 1, count).astype(int)]
    half = budget // (2 * count)
    return [np.delete(rows, slice(half, -half)) for rows in streams]


def _departures(levels: Floats, sizes: Ints) -> tuple[Floats, Floats]:
    """What `Monitor` would report after each sample, computed a stream at a time for speed."""
    parts = np.split(levels, sizes.cumsum()[:-1])
    seen = [np.arange(1, size + 1, dtype=np.float32)[:, None] for size in sizes]
    recent = [lfilter([1 - RECENT_DECAY], [1, -RECENT_DECAY], each, axis=0) for each in parts]
    past = [
        (1 - PAST_DECAY) * (each * PAST_DECAY ** (n - 1)).cumsum(axis=0)
        for each, n in zip(parts, seen, strict=True)
    ]
    return departures(*map(np.concatenate, (recent, past, seen)), RECENT_DECAY, PAST_DECAY)


def _shift_limits(
    distance: Floats, change: Floats, sizes: Ints, needs_both: bool
) -> tuple[Floats, Floats]:
    """Each stream is judged in the deviations of the others; the limit is what few then reach."""
    starts = sizes.cumsum() - sizes

    def deviations(values: Floats) -> tuple[Floats, Floats]:
        """Each column's over all streams, and the values in those of the other streams."""
        squares = np.add.reduceat(values**2, starts) / sizes[:, None]
        others = (squares.sum(0) - squares) / (len(sizes) - 1) if len(sizes) > 1 else squares
        return np.sqrt(squares.mean(0)), values / np.sqrt(others + 1e-4).repeat(sizes, axis=0)

    def reached(values: Floats) -> float:
        return float(np.quantile(np.maximum.reduceat(values.max(1), starts), QUANTILE))

    (usual_distance, distance), (usual_change, change) = deviations(distance), deviations(change)
    if not needs_both:
        return usual_distance * max(MARGIN * reached(distance), LEAST_DEVIATIONS), usual_change
    limit = max(MARGIN * reached(change * (distance > FAR_DEVIATIONS)), LEAST_DEVIATIONS)
    return usual_distance * FAR_DEVIATIONS, usual_change * limit


def _run_limits(value: Floats, sizes: Ints) -> tuple[float, list[int], bool]:
    """A column's usual value; the runs of it, of others and of gaps that raise an alert; and
    whether a stream may hold one value throughout."""
    begins = np.r_[True, value[1:] != value[:-1]]
    begins[sizes.cumsum() - sizes] = True
    first = np.flatnonzero(begins)
    length, value = np.diff(first, append=len(value)), value[first]
    stream = np.searchsorted(sizes.cumsum(), first, side="right")
    constant = (length == sizes[stream]) & (length >= min(LEAST_RUN, sizes.max()))
    absent = value == MISSING
    repeated, index = np.unique(value[(length > 1) & ~absent], return_inverse=True)
    repeats = np.bincount(index, length[(length > 1) & ~absent])
    usual = float(repeated[repeats.argmax()]) if len(repeated) else 0.0

    def limit(chosen: NDArray[np.bool_], least: int) -> int:
        """Longer than nearly every stream's longest, and than chance would make one."""
        chosen = chosen & ~constant
        longest = np.zeros(len(sizes))
        np.maximum.at(longest, stream[chosen], length[chosen])
        goes_on = 1 - chosen.sum() / max(length[chosen].sum(), 1)
        by_chance = np.log(RUN_CHANCE) / np.log(goes_on) if 0 < goes_on < 1 else 0
        return int(max(RUN_MARGIN * np.quantile(longest, QUANTILE), by_chance, least))

    runs = [limit(value == usual, LEAST_RUN), limit((value != usual) & ~absent, LEAST_RUN)]
    if (constant & ~absent).sum() > len(sizes) / 2:  # it describes the stream, and is no reading
        runs = [NEVER, NEVER]
    return usual, [*runs, limit(absent, LEAST_GAP)], bool(constant.any())
