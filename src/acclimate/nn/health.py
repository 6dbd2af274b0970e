"""The health monitor: running statistics of each stream, kept inside the graph."""

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.data.samples import Ints, Samples
from acclimate.modalities import Preprocessor
from acclimate.model.health import Statistics, change_of
from acclimate.model.manifest import HealthConfig
from acclimate.nn.health_signals import Signals, signals_for
from acclimate.nn.health_thresholds import run_thresholds, shift_thresholds

RECENT_DECAY, PAST_DECAY = 0.96, 0.98
# A level saturates at the nearer of these, so that one spike does little.
BOUND_DEVIATIONS, BOUND_LOG = 12.0, 3.0

SURVEYED_STREAMS, SURVEYED_VALUES, SURVEYED_SAMPLES, REPLAYED = 100, 4_000_000, 1_000, 600


class Monitor(nn.Module):
    """Every statistic is `keep * old + gain * new`, so that one expression updates them all."""

    def __init__(self, signals: Signals, centre: Tensor, bound: Tensor) -> None:
        super().__init__()
        self.signals = signals
        self.centre, self.bound = nn.Buffer(centre), nn.Buffer(bound)
        self.widths = Statistics.widths(len(centre))
        self.state_size = sum(self.widths)

        def row(values: Statistics) -> Tensor:
            return torch.tensor([values]).float().repeat_interleave(torch.tensor(self.widths), 1)

        recent, past, none = 1 - RECENT_DECAY, 1 - PAST_DECAY, Statistics(*[0] * 8)
        forget = none._replace(last=1, run=1, recent=recent, confidence=recent)
        self.forget = nn.Buffer(-row(forget))
        self.add = nn.Buffer(row(forget._replace(past=past, seen=1)))
        self.always_add = nn.Buffer(row(none._replace(labelled=1, correct=1)))
        self.ones = nn.Buffer(torch.ones(self.state_size))

    def forward(
        self, state: Tensor, x: Tensor, probabilities: Tensor, label_one_hot: Tensor, adapt: Tensor
    ) -> Tensor:
        """The new state of N streams. Where `adapt` (N x 1) is 0, only a label is counted."""
        confidence, answer = probabilities.max(dim=1, keepdim=True)
        labelled, correct = label_one_hot.sum(1, keepdim=True), label_one_hot.gather(1, answer)
        value, magnitude = self.signals(x)
        return self.update(state, value, magnitude, confidence, labelled, correct, adapt)

    def update(
        self,
        state: Tensor,
        value: Tensor,
        magnitude: Tensor,
        confidence: Tensor,
        labelled: Tensor,
        correct: Tensor,
        adapt: Tensor,
    ) -> Tensor:
        old = Statistics(*state.split(self.widths, dim=1))
        level = ((magnitude.log() - self.centre) / self.bound).tanh() * self.bound
        level = torch.where(magnitude > self.signals.least, level, old.recent)
        run = torch.where(value == old.last, old.run + 1, 1.0)
        early = level * PAST_DECAY**old.seen
        new = Statistics(value, run, level, early, confidence, adapt, labelled, correct)
        keep, gain = self.ones.addmm(adapt, self.forget), self.always_add.addmm(adapt, self.add)
        return keep * state + gain * torch.cat(new, dim=1)


def fit_monitor(
    samples: Samples, preprocessor: Preprocessor, offset: int
) -> tuple[Monitor, HealthConfig]:
    """A monitor, and thresholds that few sound streams like these would pass. It needs no labels.

    `offset` is the size of the state that comes before the monitor's.
    """
    streams = _survey(samples)
    sizes = np.array([len(rows) for rows in streams])
    # Half the streams, so that the thresholds also hold for streams that this was not fitted on.
    half = np.concatenate(streams[::2])
    examples = samples.embedded[half[:: 1 + len(half) // SURVEYED_SAMPLES]]
    signals = signals_for(preprocessor, torch.tensor(examples))
    value, magnitude = signals(torch.tensor(samples.embedded[np.concatenate(streams)]))

    logs = torch.where(magnitude > signals.least, magnitude.log(), torch.nan)
    centre = logs.nanmean(0).nan_to_num()
    deviation = (logs - centre).square().nanmean(0).nan_to_num().sqrt()
    monitor = Monitor(signals, centre, (BOUND_DEVIATIONS * deviation).clamp(0.01, BOUND_LOG))

    histories = _replay(monitor, magnitude.split(sizes.tolist()))
    distances = [np.abs(each.recent) for each in histories]
    changes = [change_of(each, RECENT_DECAY, PAST_DECAY) for each in histories]
    return monitor, HealthConfig(
        offset=offset,
        noun=signals.noun,
        columns=signals.columns,
        recent_decay=RECENT_DECAY,
        past_decay=PAST_DECAY,
        **shift_thresholds(
            distances, changes, monitor.bound.numpy(), by_column=bool(signals.columns)
        ),
        **run_thresholds(value.numpy(), sizes),
    )


def _survey(samples: Samples) -> list[Ints]:
    """The rows of a bounded part of the data."""
    streams = list(samples.rows_by_stream.values())
    budget = max(SURVEYED_VALUES // max(samples.embedded[0].size, 40), SURVEYED_SAMPLES)
    count = min(len(streams), SURVEYED_STREAMS, budget // 100)
    chosen = np.linspace(0, len(streams) - 1, count).astype(int)
    return [streams[k][_ends(len(streams[k]), budget // count)] for k in chosen]


def _ends(size: int, most: int) -> Ints:
    """Of a long stream its start and its end, between which it has drifted furthest."""
    return np.delete(np.arange(size), slice(most // 2, -(most // 2)))


def _replay(monitor: Monitor, magnitudes: tuple[Tensor, ...]) -> list[Statistics]:
    """Each stream's statistics after each of its samples."""
    streams = [each[_ends(len(each), REPLAYED)] for each in magnitudes]
    ones = torch.ones(len(streams), 1)
    states = [torch.zeros(len(streams), monitor.state_size)]
    for magnitude in nn.utils.rnn.pad_sequence(streams):
        states.append(monitor.update(states[-1], magnitude, magnitude, ones, ones, ones, ones))
    history = torch.stack(states[1:], dim=1).numpy()
    return [
        Statistics.of(own[: len(stream)], len(monitor.centre))
        for own, stream in zip(history, streams, strict=True)
    ]
