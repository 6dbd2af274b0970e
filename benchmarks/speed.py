"""Measure training and inference against the authors' procedure, as ratios in one run.

    python benchmarks/speed.py MODEL [--quick]

MODEL is a saved model of 28 x 28 grey images. A whole training is worked out from a few timed
steps, on random images in streams of Rotated MNIST's sizes. Takes about a minute on two cores.
"""

import argparse
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median
from time import perf_counter

import numpy as np
import reference
import torch

import acclimate
from acclimate.bench.datasets.mnist import TRAINING_COUNTS
from acclimate.fitting.settings import Settings

SHAPE, CLASSES = (1, 28, 28), 10


def seconds(work, *arguments, **options):
    start = perf_counter()
    work(*arguments, **options)
    return perf_counter() - start


def random_streams(sizes):
    rng, count = np.random.default_rng(0), sum(sizes)
    return acclimate.read(
        {
            "x": rng.integers(256, size=(count, *SHAPE[1:]), dtype=np.uint8),
            "label": rng.integers(CLASSES, size=count),
            "stream": np.repeat(np.arange(len(sizes)), sizes),
        }
    )


def default_fit(short, long):
    """Seconds a step, fixed seconds, the default number of steps, and peak bytes."""
    data = random_streams(TRAINING_COUNTS)
    # The first fit pays for imports and warming up, so it gives the fixed cost but not the rate.
    cold, warm, longer = (
        seconds(acclimate.fit, data, method="uncertainty", steps=steps, device="cpu")
        for steps in (short, short, long)
    )
    step = (longer - warm) / (long - short)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    return step, cold - short * step, Settings().recipe(data, len(SHAPE)).steps, peak


def reference_step(repeats):
    step = reference.trainer(reference.Reference(SHAPE, CLASSES))
    x = torch.rand(reference.EPISODES, reference.EPISODE_LENGTH, *SHAPE)
    labels = torch.randint(CLASSES, x.shape[:2])
    step(x[:, :2], labels[:, :2])
    return min(seconds(step, x, labels) for _ in range(repeats))


def one_sample(models, rounds):
    """Median seconds of the transcription, then of each model. They take turns, to share noise."""
    transcription = reference.Reference(SHAPE, CLASSES).eval()
    context = transcription.start()

    def transcribed(image):
        nonlocal context
        *_, context = transcription.infer(torch.from_numpy(image)[None, None] / 255, context)

    def streamed(model):
        streams = acclimate.Streams(model)
        return lambda image: streams.predict("one", image)

    images = np.random.default_rng(0).integers(256, size=(25, *SHAPE[1:]), dtype=np.uint8)
    times = {predict: [] for predict in (transcribed, *map(streamed, models))}
    for _ in range(rounds):
        for predict, taken in times.items():
            taken += [seconds(predict, image) for image in images]
    return [median(taken) for taken in times.values()], context.nbytes


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model")
    parser.add_argument("--quick", action="store_true", help="fewer repeats, for a smoke test")
    options = parser.parse_args()
    model = acclimate.load(options.model)
    if model.preprocessor.shape != SHAPE:
        parser.error(f"the model takes samples of shape {model.preprocessor.shape}, not {SHAPE}")

    # In a process of its own and before all else, so that the peak memory is the fit's alone.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        lengths = (4, 14) if options.quick else (10, 130)
        step, fixed, steps, peak = pool.submit(default_fit, *lengths).result()
    their_step = reference_step(1 if options.quick else 2)
    few = random_streams([50, 50])
    paper = acclimate.fit(few, method="uncertainty", preset="paper", steps=1, device="cpu")
    (theirs, ours, preset), their_state = one_sample([model, paper], 1 if options.quick else 8)

    rows = [
        ("Training, minutes", their_step * reference.STEPS / 60, (fixed + step * steps) / 60),
        ("One sample, ms", 1000 * theirs, 1000 * ours),
        ("One sample, paper preset, ms", 1000 * theirs, 1000 * preset),
        ("State of a stream, bytes", their_state, 4 * model.state_size),
    ]
    print(f"{'':<30}{'transcription':>14}{'acclimate':>12}{'ratio':>9}")
    for name, before, after in rows:
        print(f"{name:<30}{before:14,.2f}{after:12,.2f}{before / after:9.1f}")
    print(
        f"The transcription: {reference.STEPS:,} steps of {their_step:.2f} s.\n"
        f"The default fit: {steps:,} steps of {step:.3f} s, and {fixed:.1f} s besides; "
        f"peak memory {peak / 1e9:.2f} GB.\n"
        f"PyTorch had {torch.get_num_threads()} threads; Streams.predict uses one."
    )


if __name__ == "__main__":
    main()
