"""Running a predictor over a plan, a bounded group of episodes at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.samples import EMBED_BATCH, Samples
from acclimate.data.scratch import on_disk
from acclimate.evaluation.noise import corrupt
from acclimate.evaluation.plan import Condition, Ints, Plan, starts
from acclimate.evaluation.predictor import Predictor

GROUP_EPISODES = 64
GROUP_BYTES = 320 * 2**20  # a single episode larger than this is laid out on disk
COPY_BYTES = 16 * 2**20
MOST_PADDING = 0.25


@dataclass(frozen=True)
class Answers:
    """One entry for each step of a plan."""

    correct: NDArray[np.bool_]
    confidence: NDArray[np.float32]
    likelihood: NDArray[np.float32]  # the probability given to the true class
    weight: NDArray[np.float32]


def run_plan(
    predictor: Predictor, samples: Samples, plan: Plan, noise: float, seed: int
) -> Answers:
    total = len(plan.sample)
    answers = Answers(np.empty(total, bool), *np.empty((3, total), np.float32))
    begins = starts(plan.lengths)
    for group in _groups(plan.lengths, samples.embedded[0].nbytes, pad=not predictor.looks_ahead):
        lengths = plan.lengths[group, None]
        time = np.arange(lengths.max())
        real = time < lengths
        steps = begins[group, None] + np.minimum(time, lengths - 1)  # padding repeats the last
        rows = samples.rows[plan.sample[steps]]

        x = _gather(samples.embedded, rows)
        conditions = plan.condition[steps]
        corrupted = real & np.isin(conditions, [Condition.NOISY, Condition.NOISE, Condition.BLANK])
        for b in np.flatnonzero(corrupted.any(axis=1)):
            # Seeded by episode, so the noise is the same however episodes are grouped.
            rng = np.random.default_rng([seed, 1, group[b]])
            times = np.flatnonzero(corrupted[b])
            for batch in np.split(times, range(EMBED_BATCH, len(times), EMBED_BATCH)):
                raw = np.asarray(samples.x[rows[b, batch]])
                corrupt(raw, conditions[b, batch], noise, samples.numeric, rng)
                x[b, batch] = samples.embed(raw)

        probabilities, weights = predictor.predict_episodes(x)
        del x  # before the next group is gathered
        _record(answers, steps[real], probabilities[real], samples.truth[rows[real]])
        answers.weight[steps[real]] = weights[real]
    return answers


def _groups(lengths: Ints, sample_bytes: int, pad: bool) -> Iterator[Ints]:
    """Episodes of equal length, or nearly equal if they may be padded; the longest first."""
    waiting = np.argsort(-lengths, stable=True)
    while len(waiting):
        longest = int(lengths[waiting[0]])
        group = waiting[: min(max(GROUP_BYTES // (longest * sample_bytes), 1), GROUP_EPISODES)]
        group = group[lengths[group] >= longest * (1 - MOST_PADDING if pad else 1)]
        yield group
        waiting = waiting[len(group) :]


def _gather(source: NDArray[Any], rows: Ints) -> NDArray[Any]:
    """`source[rows]`, without ever holding more than a group's bytes in memory."""
    if rows.size * source[0].nbytes <= GROUP_BYTES:
        return np.asarray(source[rows])
    batch = max(COPY_BYTES // source[0].nbytes, 1)
    parts = (source[rows.flat[k : k + batch]] for k in range(0, rows.size, batch))
    return on_disk(parts, source.dtype, (*rows.shape, *source.shape[1:]))


def _record(answers: Answers, steps: Ints, probabilities: NDArray[Any], truth: Ints) -> None:
    """A label that the predictor lacks, and an answer that is not a number, are both errors."""
    confidence = probabilities.max(axis=1)
    answered = np.isfinite(confidence)
    possible = answered & (truth >= 0) & (truth < probabilities.shape[1])
    likelihood = probabilities[np.arange(len(truth)), np.where(possible, truth, 0)]
    answers.correct[steps] = possible & (probabilities.argmax(axis=1) == truth)
    answers.confidence[steps] = np.where(answered, confidence, 0)
    answers.likelihood[steps] = np.where(possible, likelihood, 0)
