"""Whole episodes of samples and labels for fitting a blend, and stepping through them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from acclimate.data.samples import Ints
from acclimate.evaluation.plan import owners, positions, starts

LONGEST = 600  # every sum has settled by then
TOGETHER = 256  # episodes in one step
ENOUGH_ROWS, MOST_REPEATS = 5000, 4
HARD_SHARE, TIMED_HARD_SHARE = 0.08, 0.01  # of each hard order, beside the usual one's 1
LATE_SHARE, LATEST, NOISY_SHARE, WRONG_SHARE, REPEATED_SHARE = 0.2, 40, 0.2, 0.15, 0.1


class Orders(NamedTuple):
    """Episodes end to end. The first `usual` are in the order that the model should expect."""

    rows: Ints
    lengths: Ints
    shares: NDArray[Any]  # how much each episode counts
    usual: int


class Events(NamedTuple):
    """Episodes of answers and labels. `step` is a place in `Orders.rows`."""

    step: Ints
    label: Ints  # -1 for none
    answered: NDArray[np.bool_]  # else it is only learned
    lengths: Ints
    shares: NDArray[Any]  # of each event


def recorded_in_runs(streams: Iterable[Ints], labels: Ints) -> bool:
    """Whether the class changes far less often than by chance, but more than in a sorted file."""
    changes = by_chance = if_sorted = 0.0
    for own in (labels[rows] for rows in streams):
        shares = np.unique(own, return_counts=True)[1] / len(own)
        changes += int(np.count_nonzero(np.diff(own)))
        by_chance += len(own) * (1 - float(shares @ shares))
        if_sorted += len(shares) - 1
    return 1.25 * if_sorted < changes < by_chance / 2


def usual_episodes(
    streams: Sequence[Ints], in_order: bool, most: int, rng: np.random.Generator
) -> list[Ints]:
    """In order or shuffled, and cut; about `most` rows, drawn from all over the streams."""
    longest = min(LONGEST, most)
    streams = streams if in_order else [rng.permutation(rows) for rows in streams]
    pieces = [each for rows in streams for each in np.array_split(rows, -(-len(rows) // longest))]
    pieces = [pieces[k] for k in rng.permutation(len(pieces))]
    return pieces[: 1 + np.searchsorted(np.cumsum([len(each) for each in pieces]), most)]


def held_out_orders(
    usual: list[Ints], labels: Ints, in_order: bool, timed: bool, rng: np.random.Generator
) -> Orders:
    """The `usual` episodes, and orders that mislead a context: class runs, switches, mixtures."""
    everyone = np.concatenate(usual)
    repeats = int(np.clip(ENOUGH_ROWS / len(everyone), 1, MOST_REPEATS))
    count = len(usual)

    def again(rows: Ints) -> Ints:
        """With few rows, more orders, and more ways for their labels to come."""
        return rows if in_order else rng.permutation(rows)

    def by_class(rows: Ints) -> Ints:
        rows = rng.permutation(rows)
        return rows[np.argsort(rng.permutation(labels.max() + 1)[labels[rows]], stable=True)]

    segments = [each for rows in usual for each in np.array_split(rows, len(rows) // 70 + 1)]
    switching = np.concatenate([segments[k] for k in rng.permutation(len(segments))])
    hard = TIMED_HARD_SHARE if timed else HARD_SHARE
    kinds = [
        (usual + [again(rows) for _ in range(repeats - 1) for rows in usual], 1 / repeats),
        ([by_class(rows) for rows in usual], 2 * hard),
        (np.array_split(rng.permutation(everyone), count), 2 * hard),
        (np.array_split(switching, count), hard),
        # A file without times may still have an order, and one with times may come without it.
        ([rng.permutation(rows) if in_order else np.sort(rows) for rows in usual], hard),
    ]
    episodes = [(rows, share) for kind, share in kinds for rows in kind]
    return Orders(
        np.concatenate([rows for rows, _ in episodes]),
        np.array([len(rows) for rows, _ in episodes]),
        np.array([share * repeats for _, share in episodes]),
        count * repeats,
    )


def with_labels(
    orders: Orders, labels: Ints, wrong: NDArray[np.bool_], rng: np.random.Generator
) -> Events:
    """Every episode without labels, and then the usual ones again as labels really come: a few or
    all, late, mistaken, or several times for one `wrong` answer, which is then asked again.

    `labels` and `wrong` have an entry for each step of `orders`.
    """
    steps, lengths = len(labels), orders.lengths[: orders.usual]
    step, episode, time = np.arange(lengths.sum()), owners(lengths), positions(lengths)

    def each(chance: float) -> NDArray[np.bool_]:
        return (rng.random(len(lengths)) < chance)[episode]

    share = np.where(each(0.4), 1, rng.permutation(np.geomspace(0.02, 0.5, len(lengths)))[episode])
    shown = rng.random(len(step)) < share
    mistaken = each(NOISY_SHARE) & (rng.random(len(step)) < WRONG_SHARE)
    given = np.where(mistaken, rng.choice(labels, len(step)), labels[step])
    delay = each(LATE_SHARE) * rng.integers(1, LATEST, len(lengths))[episode]
    late, asked_again = shown & (delay > 0), wrong[step] & (rng.random(len(step)) < REPEATED_SHARE)
    corrected = step[asked_again].repeat(rng.integers(1, 4, asked_again.sum()))

    parts: list[
        tuple[Any, ...]
    ] = [  # of steps, each with its label, whether it is answered, and its time
        (step, np.where(shown & ~late, given, -1), True, time),
        (step[late], given[late], False, (time + delay + 0.1)[late]),
        (corrected, labels[corrected], False, time[corrected] + 0.2),
        (step[asked_again], -1, True, time[asked_again] + 0.3),
    ]
    step, label, answered, time = map(
        np.concatenate, zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
    )
    order = np.lexsort((time, episode[step]))
    step = np.r_[np.arange(steps), step[order]]
    answered = np.r_[np.ones(steps, bool), answered[order]]
    return Events(
        step,
        np.r_[np.full(steps, -1), label[order]],
        answered,
        np.r_[orders.lengths, np.bincount(episode[step[steps:]])],
        np.repeat(orders.shares, orders.lengths)[step] * answered,
    )


def unroll(
    step: Callable[[Tensor, Ints], Sequence[Tensor]], state_size: int, lengths: Ints
) -> list[Tensor]:
    """Step through episodes that lie end to end, each from a fresh state.

    `step` gets some episodes' states and their next places. It gives its results, then new states.
    """
    first, results = starts(lengths), list[Tensor]()
    longest_first = np.argsort(-lengths, stable=True)
    for group in np.split(longest_first, range(TOGETHER, len(lengths), TOGETHER)):
        state = torch.zeros(len(group), state_size)
        for time in range(lengths[group[0]]):
            places = first[group[lengths[group] > time]] + time
            *parts, state = step(state[: len(places)], places)
            results = results or [each.new_empty(lengths.sum(), *each.shape[1:]) for each in parts]
            for result, part in zip(results, parts, strict=True):
                result.index_copy_(0, torch.from_numpy(places), part)
    return results
