"""Training: its share of the matrix-multiply peak, and a whole run against the transcription's."""

from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch
from scipy.stats import trim_mean
from torch.optim.optimizer import register_optimizer_step_post_hook

import acclimate
from acclimate.bench.datasets.mnist import TRAINING_COUNTS
from acclimate.training.config import TrainConfig
from acclimate.training.shapes import steps_for
from benchmarks.measuring import isolated, seconds
from benchmarks.reporting import Target, print_table
from benchmarks.speed import flops as counted
from benchmarks.speed import reference
from benchmarks.speed.inputs import DIGITS, Size

ROTATED_MNIST = Size(sum(TRAINING_COUNTS), len(TRAINING_COUNTS))
COUNTED = 3  # the step whose operations are counted; those up to it are not timed


class Training(NamedTuple):
    step: float  # seconds
    besides: float  # seconds of `fit` that do not grow with the steps
    flops: dict  # of a step, by dtype
    default_steps: int


def measure(space):
    steps, sides = (8, (512,)) if space.quick else (120, (1024, 2048, 4096))
    rows, peaks, whole = [], {}, None
    for kind in space.kinds:
        digits = kind.name == DIGITS.name
        file = space.file(
            kind, space.size(ROTATED_MNIST if digits else kind.usual), kind.formats[0]
        )
        options = kind.options | {"stream": kind.stream_column}
        training, memory = isolated(_train, file, options, steps)
        peaks |= {dtype: counted.peak(dtype, sides) for dtype in training.flops}
        # Each dtype has its own peak, so the share is that of the time which the peaks would need.
        least = sum(flops / peaks[dtype] for dtype, flops in training.flops.items())
        rate, share = sum(training.flops.values()) / training.step, least / training.step
        rows.append(
            [kind.name, 1000 * training.step, _giga(training.flops), rate / 1e9, f"{share:.1%}"]
        )
        whole = (training, memory) if digits else whole
    print_table(
        ["Input", "ms a step", "GFLOP a step", "GFLOP/s", "Share of the peak"],
        rows,
        f"The peak GFLOP/s, with the same threads ({torch.get_num_threads()}): {_giga(peaks)}. "
        "Only matrix products and convolutions are counted.",
    )
    return _against_transcription(*whole, space) if whole else []


def _train(file, options, steps):
    """One `fit`, watched through its optimiser."""
    data, fit = acclimate.read(file, **options), acclimate.fit
    counting, optimisers, ends = counted.Counting(), [], []

    def stepped(optimiser, *_):
        optimisers.append(optimiser)
        if optimiser is optimisers[0]:  # a step may have several
            if len(ends) == COUNTED - 1:
                counting.__enter__()
            elif len(ends) == COUNTED:
                counting.__exit__(None, None, None)
            ends.append(perf_counter())

    start = perf_counter()
    with register_optimizer_step_post_hook(stepped):
        model = fit(data, method="uncertainty", steps=steps, device="cpu")
    total, durations = perf_counter() - start, np.diff(ends)
    step = float(trim_mean(durations[COUNTED:], 0.05))  # a few steps end with a validation
    overhead = durations[COUNTED - 1] - step  # of counting
    default = steps_for(TrainConfig(), len(data), model.preprocessor.shape)
    return Training(step, total - overhead - steps * step, dict(counting.flops), default)


def _against_transcription(training, memory, space):
    their_step = _transcription_step(space)
    theirs = their_step * reference.STEPS
    ours = training.besides + training.step * training.default_steps
    print_table(
        ["Training one model", "Steps", "Seconds a step", "Seconds besides", "Minutes"],
        [
            ["Transcription", reference.STEPS, their_step, "", theirs / 60],
            ["Acclimate", training.default_steps, training.step, training.besides, ours / 60],
        ],
        "Both are worked out from a few timed steps, on as many digits as Rotated MNIST has.",
    )
    return [
        Target("Training: rate over the transcription", theirs / ours, 150),
        Target("Training: peak GB", memory / 1e9, 3, at_most=True),
    ]


def _transcription_step(space):
    step = reference.trainer(reference.Reference())
    length = 2 if space.quick else reference.EPISODE_LENGTH
    x = torch.rand(reference.EPISODES, length, 1, 28, 28)
    labels = torch.randint(DIGITS.classes, x.shape[:2])
    step(x[:, :2], labels[:, :2])
    fastest = min(seconds(step, x, labels) for _ in range(space.repeats(2)))
    return fastest * reference.EPISODE_LENGTH / length


def _giga(by_dtype):
    names = {str(dtype).removeprefix("torch."): value for dtype, value in by_dtype.items()}
    return ", ".join(f"{names[name] / 1e9:.4g} in {name}" for name in sorted(names))
