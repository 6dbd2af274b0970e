"""What in a data set will matter to training, found cheaply enough to run before every fit."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.dataset import Dataset, Indices, factorize
from acclimate.data.inference import IGNORED
from acclimate.data.schema import Column
from acclimate.messages import counted, listed, quoted

FEW_STREAMS = 10
FEW_SAMPLES = 10
FEW_RISES = 10
CHECKED_ROWS = 5000


def cautions(data: Dataset) -> list[str]:
    """Warnings for people, each one line."""
    data = data if data.labels is None else data.labelled()
    streams = data.rows_by_stream()
    found = [*_about_streams(streams), *_near_twins("streams", streams)]
    if data.labels is not None:
        labels, classes = factorize(data.labels)
        found += _about_classes(labels, classes, streams, data.origin.by_label)
        found += _near_twins("labels", labels)
    left_out = {name: why for name, why in data.left_out.items() if why != IGNORED}
    if data.schema.columns:
        found += [f"column {quoted(name)} is not used: {why}" for name, why in left_out.items()]
    elif left_out:
        unused = listed(list(left_out), 5)
        found.append(f"only the {data.schema.kind}s are used, not the columns {unused}")
    if (
        data.schema.columns
        and data.labels is not None
        and (data.origin.log or not data.schema.window)
    ):
        found += _about_columns(data.origin.log.labelled() if data.origin.log else data)
    shape = data.schema.shape or ()
    if len(shape) == 2 and shape[0] == shape[1] and not data.schema.columns:
        found.append("x is float, so it is read as windows; if it holds images, save it as uint8")
    return found


def _about_streams(streams: dict[str, Indices]) -> Iterator[str]:
    if len(streams) < FEW_STREAMS:
        yield (
            f"too few streams ({len(streams)}): with under {FEW_STREAMS}, adapting is hard to "
            "learn and hard to test, and may do worse than a static model"
        )
    short = sum(len(rows) < FEW_SAMPLES for rows in streams.values())
    if short > len(streams) / 2:
        yield (
            f"{counted(short, 'stream')} with under {FEW_SAMPLES} samples: "
            "that leaves little to adapt to"
        )


def _about_classes(
    labels: list[str], classes: Indices, streams: dict[str, Indices], by_label: bool
) -> Iterator[str]:
    if len(labels) < 2:
        yield "every sample has the same label, so there is nothing to learn"
        return
    if len(labels) > max(20, len(classes) / 2):
        yield f"{len(labels):,} labels for {len(classes):,} samples: is the label a class?"
        return
    repeats = by_chance = 0.0
    homes: Counter[int] = Counter()
    for rows in streams.values():
        own = classes[rows]
        present, counts = np.unique(own, return_counts=True)
        homes.update(present.tolist())
        repeats += np.sum(own[1:] == own[:-1])
        by_chance += np.sum(counts * (counts - 1)) / len(own)
    pairs = len(classes) - len(streams)
    if pairs and homes.total() == len(streams):
        yield "each stream has one label only, so a model can learn streams in place of classes"
    elif not by_label and pairs >= 20 and repeats - by_chance > max(0.25 * pairs, 2 * pairs**0.5):
        yield (
            f"class runs: {repeats / pairs:.0%} of samples repeat the label before them "
            f"({by_chance / pairs:.0%} by chance), so a stream's recent past shows mostly one class"
        )
    if len(streams) > 1 and (rare := [labels[k] for k, count in homes.items() if count == 1]):
        yield f"labels found in one stream only cannot be tested on another: {listed(rare, 5)}"


def _near_twins(what: str, names: Iterable[str]) -> Iterator[str]:
    spellings: dict[str, list[str]] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name)
        plain = re.sub(r"^0+(?=\d+$)|\.0*$", "", plain.casefold() if len(plain) > 1 else plain)
        spellings.setdefault(plain, []).append(name)
    if twins := [name for group in spellings.values() if len(group) > 1 for name in group]:
        yield f"these {what} are spelled almost alike, and are kept apart: {listed(twins, 6)}"


def _about_columns(data: Dataset) -> Iterator[str]:
    """`data` has the rows of a table or of a log."""
    streams, classes = data.rows_by_stream(), factorize(data.labels)[1]
    # Shuffled, so that rows with equal values are not neighbours merely by their place in the file.
    chosen = np.random.default_rng(0).permutation(len(data))[:CHECKED_ROWS]
    longest = data.raw(max(streams.values(), key=len, default=chosen)[:CHECKED_ROWS])
    for name, cells in data.raw(chosen).items():
        if Column(name, "score") in data.schema.columns:
            continue
        numeric = cells.dtype.kind == "f"
        values = cells if numeric else factorize(cells)[1]
        if numeric and _counts_rows(values, longest[name]):
            yield (
                f"column {quoted(name)} is id-like: it counts rows or only ever rises, and is used "
                "as a feature; leave it out with --ignore, or name it with --time"
            )
        elif _gives_away(values, classes[chosen]):
            yield f"column {quoted(name)} alone gives away the label; --ignore it if it is a leak"


def _counts_rows(values: NDArray[Any], along_a_stream: NDArray[Any]) -> bool:
    steps = np.diff(along_a_stream)
    # An order or batch number stays the same for some rows.
    numbered = np.all(steps >= 0) and not np.modf(steps)[0].any()
    stairs = numbered and np.count_nonzero(steps) >= FEW_RISES
    rising = len(along_a_stream) >= 20 and bool(stairs or np.all(steps > 0))
    dense = len(values) >= 20 and np.ptp(values) == len(values) - 1
    return rising or bool(dense and len(np.unique(values)) == len(values))


def _gives_away(values: NDArray[Any], classes: Indices) -> bool:
    """Whether the label hardly ever changes between rows that are neighbours by this column."""
    order = np.argsort(values, kind="stable")
    values, classes = values[order], classes[order]
    changes = classes[1:] != classes[:-1]
    levels = len(np.unique(values))
    if levels <= len(values) / 10:  # few levels: only changes within one count against it
        changes &= (values[1:] == values[:-1]) | np.isnan(values[:-1])
    counts = np.bincount(classes)
    minority = len(classes) - counts.max(initial=0)
    allowed = np.count_nonzero(counts) - 1 if levels > len(values) / 10 else 0
    return bool(minority >= 10 and changes.sum() <= allowed + 0.02 * minority)
