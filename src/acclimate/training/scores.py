"""Noticing that the user's own scores come from a model that was trained on the same rows."""

import logging

import numpy as np

from acclimate.data.samples import Samples

log = logging.getLogger(__name__)

# A forest's honest scores may err a fifth as often as they predict, but hardly a twentieth.
SHARE_OF_EXPECTED, FEWEST_EXPECTED = 1 / 20, 10
SHARE_OF_BASELINE, FEWEST_BASELINE = 1 / 200, 100  # of always answering the commonest class


def warn_if_in_sample(samples: Samples, score_count: int) -> None:
    """The last `score_count` entries of a sample, if any, are the user's log-probabilities."""
    if not score_count:
        return
    scores, labels = np.exp(samples.x[samples.rows, -score_count:]), samples.labels[samples.rows]
    errors = np.count_nonzero(scores.argmax(1) != labels)
    # Only the runner-up counts, since a forest spreads some doubt over every class.
    second, first = np.sort(scores)[:, -2:].T
    expected = (second / (first + second)).sum()
    baseline = len(labels) - np.bincount(labels).max()
    too_timid = expected >= FEWEST_EXPECTED and errors <= SHARE_OF_EXPECTED * expected
    too_good = baseline >= FEWEST_BASELINE and errors <= SHARE_OF_BASELINE * baseline
    if too_timid or too_good:
        log.warning(
            "warning: the scores are wrong on only %d of %d rows%s, as if their model was trained "
            "on these rows. If it was, they will be trusted too much: give scores from "
            "cross-validation over streams instead",
            *(errors, len(labels), f", where they predict {expected:.0f} errors" * int(too_timid)),
        )
