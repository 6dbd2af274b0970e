"""The scenarios: each is one way of putting a data set's samples before a model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from acclimate.data.samples import Ints
from acclimate.errors import SettingError
from acclimate.evaluation.plan import Condition, Plan, owners, pieces, positions, starts

EPISODE = 50
CYCLE_CLEAN, CYCLE_NOISY = 10, 3
SWITCH_EVERY = 100
UNBROKEN = 2_000  # `switch` and `mixed` run as parallel rows of about this many samples
LONG, LONG_SCORED, LONG_STREAMS = 100_000, 10_000, 8


@dataclass(frozen=True)
class Sampler:
    """All that a scenario may know of the data. Samples are numbered stream after stream."""

    sizes: Ints  # of each stream
    labels: Ints  # of each sample
    shuffles: int
    rng: np.random.Generator

    def shuffled(self) -> tuple[Ints, Ints]:
        """Every stream in a new order, once a shuffle: the samples, and the runs' lengths."""
        stream = owners(self.sizes)
        orders = [np.lexsort((self.rng.random(len(stream)), stream)) for _ in range(self.shuffles)]
        return np.concatenate(orders), np.tile(self.sizes, self.shuffles)

    def stream_of(self, sample: Ints) -> Ints:
        return owners(self.sizes)[sample]


def clean(sampler: Sampler) -> Plan:
    sample, lengths = sampler.shuffled()
    return Plan.cut(sample, pieces(lengths, EPISODE))


def cycle(sampler: Sampler) -> Plan:
    plan = clean(sampler)
    plan.condition[(plan.position - 1) % (CYCLE_CLEAN + CYCLE_NOISY) >= CYCLE_CLEAN] = (
        Condition.NOISY
    )
    return plan


def always(sampler: Sampler) -> Plan:
    plan = clean(sampler)
    plan.condition[:] = Condition.NOISY
    return plan


def recorded(sampler: Sampler) -> Plan:
    return Plan.cut(np.arange(len(sampler.labels)), sampler.sizes)


def first(sampler: Sampler) -> Plan:
    return Plan.cut(np.arange(len(sampler.labels)), np.ones(len(sampler.labels), int))


def by_class(sampler: Sampler) -> Plan:
    sample, lengths = sampler.shuffled()
    return Plan.cut(sample[np.lexsort((sampler.labels[sample], owners(lengths)))], lengths)


def alternating(sampler: Sampler, block: int) -> Plan:
    """Blocks of one stream in random order, each after a block of another stream.

    Where chance puts two of one stream together, and where a row starts, an unscored block of
    another stream goes in front. So every sample is scored once a shuffle, always after a switch.
    A row keeps to one shuffle, or a label that it shows could reach its own sample's answer.
    """
    sample, lengths = sampler.shuffled()
    sizes = pieces(lengths, block)
    begins = starts(sizes)
    stream = sampler.stream_of(sample[begins])

    order = sampler.rng.permutation(len(sizes))
    count = len(sampler.labels)
    order = order[np.argsort(begins[order] // count, stable=True)]
    shuffle, place = np.divmod(starts(sizes[order]), count)
    row = np.unique(shuffle * count + place // UNBROKEN, return_inverse=True)[1]
    gaps = np.flatnonzero(
        (np.diff(row, prepend=-1) > 0) | (np.diff(stream[order], prepend=-1) == 0)
    )
    fillers = np.argsort(stream, stable=True)[
        _outside(np.bincount(stream), stream[order[gaps]], sampler.rng)
    ]
    condition = np.insert(np.full(len(order), Condition.CLEAN, np.uint8), gaps, Condition.FOREIGN)
    order, row = np.insert(order, gaps, fillers), np.insert(row, gaps, row[gaps])

    sizes, since_switch = sizes[order], positions(sizes[order])
    return Plan(
        lengths=np.bincount(row, sizes).astype(int),
        sample=sample[np.repeat(begins[order], sizes) + since_switch - 1],
        condition=np.repeat(condition, sizes),
        position=since_switch,
    )


def long(sampler: Sampler) -> Plan:
    chosen = np.sort(sampler.rng.permutation(len(sampler.sizes))[:LONG_STREAMS])
    episodes = []
    for start, size in zip(starts(sampler.sizes)[chosen], sampler.sizes[chosen], strict=True):
        rounds = np.tile(np.arange(start, start + size), (-(-LONG // size), 1))
        episodes.append(sampler.rng.permuted(rounds, axis=1).ravel()[:LONG])
    plan = Plan.of(episodes)
    plan.condition[plan.position <= LONG - LONG_SCORED] = Condition.EARLIER
    return plan


def with_outliers(sampler: Sampler, share: float) -> Plan:
    """The episodes of `clean`, with outliers put in at random until they are `share` of each."""
    good = clean(sampler)
    lengths = np.round(good.lengths / (1 - share)).astype(int)
    episode = owners(lengths)
    places = np.lexsort((sampler.rng.random(len(episode)), episode))
    is_outlier = (positions(lengths) > good.lengths[episode])[places]

    # Noise and blanks overwrite a sample of the episode; a table keeps that one's categories.
    plan = Plan.cut(good.sample[starts(good.lengths)][episode], lengths)
    plan.sample[~is_outlier] = good.sample
    conditions = (
        [Condition.NOISE, Condition.BLANK, Condition.FOREIGN]
        if len(sampler.sizes) > 1
        else [Condition.NOISE, Condition.BLANK]
    )
    plan.condition[is_outlier] = sampler.rng.choice(conditions, is_outlier.sum())
    foreign = plan.condition == Condition.FOREIGN
    plan.sample[foreign] = _outside(
        sampler.sizes, sampler.stream_of(plan.sample[foreign]), sampler.rng
    )
    return plan


def control_of(plan: Plan) -> Plan:
    """The scored samples alone, in the same order, in episodes of the usual length."""
    lengths = np.bincount(owners(plan.lengths)[plan.scored])
    return Plan.cut(plan.sample[plan.scored], pieces(lengths, EPISODE))


def _outside(lengths: Ints, runs: Ints, rng: np.random.Generator) -> Ints:
    """For each of `runs`, a random step that lies in any other run."""
    step = rng.integers(lengths.sum() - lengths[runs])
    return step + lengths[runs] * (step >= starts(lengths)[runs])


@dataclass(frozen=True)
class Scenario:
    plan: Callable[[Sampler], Plan]
    summary: str
    default: bool = True
    shuffled: bool = True  # whether more shuffles tell more
    corrupts: bool = False
    crosses_streams: bool = False
    repeats: bool = False  # whether an episode holds a sample more than once
    control: str | None = None  # if set, `control_of` is scored too, and this is its name


_outliers = partial(Scenario, default=False, corrupts=True, control="without junk")

SCENARIOS = {
    "clean": Scenario(clean, "Shuffled episodes of 50 samples"),
    "cycle": Scenario(cycle, "Ten clean samples, then three noisy ones", corrupts=True),
    "always": Scenario(always, "Noise on every sample", corrupts=True),
    "recorded": Scenario(recorded, "Each whole stream in its own order", shuffled=False),
    "first": Scenario(first, "Every sample as the first of its stream", shuffled=False),
    "sorted": Scenario(by_class, "Each whole stream sorted by class"),
    "switch": Scenario(
        partial(alternating, block=SWITCH_EVERY),
        "A new stream every 100 samples, unannounced",
        crosses_streams=True,
    ),
    "mixed": Scenario(
        partial(alternating, block=1), "Every sample from another stream", crosses_streams=True
    ),
    "long": Scenario(
        long,
        "The last 10,000 of 100,000 samples without a reset",
        default=False,
        shuffled=False,
        repeats=True,
        control="in episodes of 50",
    ),
    "junk-quarter": _outliers(
        partial(with_outliers, share=0.25), "A quarter of the stream is junk"
    ),
    "junk-half": _outliers(partial(with_outliers, share=0.5), "Half of the stream is junk"),
}


def named(name: str) -> Scenario:
    if name not in SCENARIOS:
        raise SettingError(f"there is no scenario {name!r}; choose from {', '.join(SCENARIOS)}")
    return SCENARIOS[name]
