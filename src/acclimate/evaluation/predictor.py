"""What scoring asks of a predictor, and running one over a plan in bounded batches."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from acclimate.data.samples import EMBED_BATCH, Ints, Samples
from acclimate.data.scratch import on_disk
from acclimate.evaluation.noise import CORRUPTED, corrupt
from acclimate.evaluation.plan import Condition, Plan, starts
from acclimate.model.episodes import Stepper, step_through

BATCH_EPISODES = 64
BATCH_BYTES = 320 * 2**20  # a single episode larger than this is laid out on disk
MOST_PADDING = 0.25

# One record for each step of a plan. Classes are numbered as in `Samples.labels`; -1 is none.
ANSWER = np.dtype(
    [
        ("stream", np.int32),  # the sample's own
        ("sample", np.int32),
        ("position", np.int32),
        ("condition", np.uint8),
        ("label", np.int32),
        ("predicted", np.int32),
        ("confidence", np.float32),
        ("likelihood", np.float32),  # the probability given to the true class
        ("weight", np.float32),
    ]
)
Answers = NDArray[np.void]


class Predictor(Protocol):
    """A method that answers whole episodes. One with `state_size` and `step` needs none of this.

    Either kind may set `learns` to true. It then also gets labels, with -1 for none, and must use
    each only after its own answer.
    """

    @property
    def looks_ahead(self) -> bool:
        """Whether an answer may depend on later samples. If so, episodes are never padded."""

    def predict_episodes(self, x: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Probabilities (B x T x K) and weights (B x T) for B new streams of T samples."""


AnyPredictor = Predictor | Stepper


def run_plan(
    predictor: AnyPredictor, samples: Samples, plan: Plan, noise: float, labelled: float, seed: int
) -> Answers:
    rows = samples.rows[plan.sample]
    answers = np.empty(len(rows), ANSWER)
    answers["stream"], answers["sample"] = samples.streams[plan.sample], plan.sample
    answers["position"], answers["condition"] = plan.position, plan.condition
    answers["label"] = samples.labels[rows]
    truth = samples.truth[rows].astype(np.int64)
    drawn = np.random.default_rng([seed, 2]).random(len(rows)) < labelled
    shown = np.where(drawn & plan.scored, truth, -1)

    begins = starts(plan.lengths)
    step_bytes = samples.embedded[0].nbytes + 4 * int(truth.max())  # a sample and its answer
    pad = not getattr(predictor, "looks_ahead", False)
    stepwise = partial(step_through, cast(Stepper, predictor))
    predict = getattr(predictor, "predict_episodes", stepwise)
    for batch in _batches(plan.lengths, step_bytes, pad):
        lengths = plan.lengths[batch, None]
        time = np.arange(lengths.max())
        real = time < lengths
        steps = begins[batch, None] + np.minimum(time, lengths - 1)  # padding repeats the last
        x = _gather(samples.embedded, rows[steps])
        conditions = np.where(real, plan.condition[steps], Condition.CLEAN)
        for b in np.flatnonzero(np.isin(conditions, CORRUPTED).any(axis=1)):
            # Seeded by episode, so the noise is the same however episodes are batched.
            rng = np.random.default_rng([seed, 1, batch[b]])
            times = np.flatnonzero(np.isin(conditions[b], CORRUPTED))
            for some in np.split(times, range(EMBED_BATCH, len(times), EMBED_BATCH)):
                raw = np.asarray(samples.x[rows[steps[b, some]]])
                corrupt(raw, conditions[b, some], noise, samples.numeric, rng)
                x[b, some] = samples.embed(raw)

        probabilities, weights = predict(x, shown[steps]) if labelled else predict(x)
        del x  # before the next batch is gathered
        _record(answers, steps[real], probabilities[real], truth[steps[real]], samples)
        answers["weight"][steps[real]] = weights[real]
    return answers


def _batches(lengths: Ints, step_bytes: int, pad: bool) -> Iterator[Ints]:
    """Episodes of equal length, or nearly equal if they may be padded; the longest first."""
    waiting = np.argsort(-lengths, stable=True)
    while len(waiting):
        longest = int(lengths[waiting[0]])
        batch = waiting[: np.clip(BATCH_BYTES // max(longest * step_bytes, 1), 1, BATCH_EPISODES)]
        batch = batch[lengths[batch] >= longest * (1 - MOST_PADDING if pad else 1)]
        yield batch
        waiting = waiting[len(batch) :]


def _gather(source: NDArray[Any], rows: Ints) -> NDArray[Any]:
    """`source[rows]`, without ever holding more than a batch's bytes in memory."""
    batches = rows.size * source[0].nbytes // BATCH_BYTES
    if not batches:
        return np.asarray(source[rows])
    parts = (source[some] for some in np.array_split(rows.ravel(), 20 * batches))
    return on_disk(parts, source.dtype, (*rows.shape, *source.shape[1:]))


def _record(
    answers: Answers, steps: Ints, probabilities: NDArray[Any], truth: Ints, samples: Samples
) -> None:
    """A label that the predictor lacks, and an answer that is not a number, are both errors."""
    confidence = probabilities.max(axis=1)
    answered = np.isfinite(confidence)
    possible = answered & (truth >= 0) & (truth < probabilities.shape[1])
    likelihood = probabilities[np.arange(len(truth)), np.where(possible, truth, 0)]
    predicted = samples.label_of(probabilities.argmax(axis=1))
    answers["predicted"][steps] = np.where(answered, predicted, -1)
    answers["confidence"][steps] = np.where(answered, confidence, 0)
    answers["likelihood"][steps] = np.where(possible, likelihood, 0)
