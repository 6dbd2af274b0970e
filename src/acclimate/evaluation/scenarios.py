"""The scenarios: each is one way of putting a data set's samples before a model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from acclimate.errors import SettingError
from acclimate.evaluation.plan import Ints, Kind, Plan, owners, pieces, positions, starts

EPISODE = 50
CYCLE_CLEAN, CYCLE_NOISY = 10, 3
SWITCH_EVERY = 100
UNBROKEN = 2_000  # `switch` and `mixed` run as parallel rows of about this many samples
LONG, LONG_SCORED, LONG_STREAMS = 100_000, 10_000, 8


@dataclass(frozen=True)
class Deck:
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


def clean(deck: Deck) -> Plan:
    sample, lengths = deck.shuffled()
    return Plan.cut(sample, pieces(lengths, EPISODE))


def cycle(deck: Deck) -> Plan:
    plan = clean(deck)
    plan.kind[(plan.position - 1) % (CYCLE_CLEAN + CYCLE_NOISY) >= CYCLE_CLEAN] = Kind.NOISY
    return plan


def always(deck: Deck) -> Plan:
    plan = clean(deck)
    plan.kind[:] = Kind.NOISY
    return plan


def recorded(deck: Deck) -> Plan:
    return Plan.cut(np.arange(len(deck.labels)), deck.sizes)


def first(deck: Deck) -> Plan:
    return Plan.cut(np.arange(len(deck.labels)), np.ones(len(deck.labels), int))


def by_class(deck: Deck) -> Plan:
    sample, lengths = deck.shuffled()
    return Plan.cut(sample[np.lexsort((deck.labels[sample], owners(lengths)))], lengths)


def alternating(deck: Deck, block: int) -> Plan:
    """Blocks of one stream in random order, each after a block of another stream.

    Where chance puts two of one stream together, and where a row starts, an unscored block of
    another stream goes in front. So every sample is scored once a shuffle, always after a switch.
    """
    sample, lengths = deck.shuffled()
    sizes = pieces(lengths, block)
    begins = starts(sizes)
    stream = deck.stream_of(sample[begins])

    order = deck.rng.permutation(len(sizes))
    row = starts(sizes[order]) // UNBROKEN
    gaps = np.flatnonzero(
        (np.diff(row, prepend=-1) > 0) | (np.diff(stream[order], prepend=-1) == 0)
    )
    fillers = np.argsort(stream, stable=True)[
        _outside(np.bincount(stream), stream[order[gaps]], deck.rng)
    ]
    kind = np.insert(np.full(len(order), Kind.CLEAN, np.uint8), gaps, Kind.FOREIGN)
    order, row = np.insert(order, gaps, fillers), np.insert(row, gaps, row[gaps])

    sizes, since_switch = sizes[order], positions(sizes[order])
    return Plan(
        lengths=np.bincount(row, sizes).astype(int),
        sample=sample[np.repeat(begins[order], sizes) + since_switch - 1],
        kind=np.repeat(kind, sizes),
        position=since_switch,
    )


def long(deck: Deck) -> Plan:
    chosen = np.sort(deck.rng.permutation(len(deck.sizes))[:LONG_STREAMS])
    episodes = []
    for start, size in zip(starts(deck.sizes)[chosen], deck.sizes[chosen], strict=True):
        rounds = np.tile(np.arange(start, start + size), (-(-LONG // size), 1))
        episodes.append(deck.rng.permuted(rounds, axis=1).ravel()[:LONG])
    plan = Plan.of(episodes)
    plan.kind[plan.position <= LONG - LONG_SCORED] = Kind.EARLIER
    return plan


def junk(deck: Deck, share: float) -> Plan:
    """The episodes of `clean`, with junk put in at random places until it is `share` of each."""
    good = clean(deck)
    lengths = np.round(good.lengths / (1 - share)).astype(int)
    episode = owners(lengths)
    places = np.lexsort((deck.rng.random(len(episode)), episode))
    is_junk = (positions(lengths) > good.lengths[episode])[places]

    # Noise and blanks overwrite a sample of the episode; a table keeps that one's categories.
    plan = Plan.cut(good.sample[starts(good.lengths)][episode], lengths)
    plan.sample[~is_junk] = good.sample
    kinds = (
        [Kind.NOISE, Kind.BLANK, Kind.FOREIGN] if len(deck.sizes) > 1 else [Kind.NOISE, Kind.BLANK]
    )
    plan.kind[is_junk] = deck.rng.choice(kinds, is_junk.sum())
    foreign = plan.kind == Kind.FOREIGN
    plan.sample[foreign] = _outside(deck.sizes, deck.stream_of(plan.sample[foreign]), deck.rng)
    return plan


def undisturbed(plan: Plan) -> Plan:
    """The scored samples alone, in the same order, in episodes of the usual length."""
    lengths = np.bincount(owners(plan.lengths)[plan.scored])
    return Plan.cut(plan.sample[plan.scored], pieces(lengths, EPISODE))


def _outside(lengths: Ints, runs: Ints, rng: np.random.Generator) -> Ints:
    """For each of `runs`, a random step that lies in any other run."""
    step = rng.integers(lengths.sum() - lengths[runs])
    return step + lengths[runs] * (step >= starts(lengths)[runs])


@dataclass(frozen=True)
class Scenario:
    plan: Callable[[Deck], Plan]
    summary: str
    default: bool = True
    shuffled: bool = True  # whether more shuffles tell more
    corrupts: bool = False
    crosses_streams: bool = False
    control: str | None = None  # if set, `undisturbed` is scored too, and this is its name


_junk = partial(Scenario, default=False, corrupts=True, control="without junk")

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
        control="in episodes of 50",
    ),
    "junk-quarter": _junk(partial(junk, share=0.25), "A quarter of the stream is junk"),
    "junk-half": _junk(partial(junk, share=0.5), "Half of the stream is junk"),
}


def named(name: str) -> Scenario:
    if name not in SCENARIOS:
        raise SettingError(f"there is no scenario {name!r}; choose from {', '.join(SCENARIOS)}")
    return SCENARIOS[name]
