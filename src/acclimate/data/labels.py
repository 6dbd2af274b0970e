"""One rule for the spellings of labels and of a category's levels.

`1.0` is `1`, and words that differ only in case are one. Single letters stay apart. `1` and `0`
stand for `True` and `False`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.cells import as_id
from acclimate.data.dataset import Dataset
from acclimate.messages import counted, listed, option

MISSING = ("NA", "N/A", "#N/A", "NaN", "null")  # beside the empty cell
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}|(-?\d+)\.0+")
_TRUTHS = {"1": "true", "0": "false", "true": "1", "false": "0"}


class Vocabulary:
    """Finds cells among known texts.

    >>> [Vocabulary(["False", "True"]).index(cell) for cell in ("TRUE", 0.0, "maybe")]
    [1, 0, -1]
    """

    def __init__(self, known: Sequence[str]) -> None:
        self._exact = {text: k for k, text in enumerate(known)}
        keys = Counter(map(spelling, known))
        self._spelled = {spelling(t): k for k, t in enumerate(known) if keys[spelling(t)] == 1}

    def index(self, cell: Any) -> int:
        """The place of the known text that `cell` spells, or -1."""
        text = as_id(cell)
        if text in self._exact:
            return self._exact[text]
        key = spelling(text)
        return self._spelled.get(key, self._spelled.get(_TRUTHS.get(key, key), -1))


def spelling(text: str) -> str:
    """What all the spellings of a text share."""
    return _without_zeros(text).casefold() if len(text) > 1 else text


def usual_spellings(counts: Mapping[str, int], missing: Iterable[str]) -> dict[str, str]:
    """For each text the commonest of its spellings, or "" if it means a missing value."""
    usual = dict.fromkeys(map(spelling, ("", *missing)), "")
    keys = {text: spelling(text) for text in sorted(counts, key=lambda t: (-counts[t], t))}
    if set(keys.values()) - set(usual) <= set(_TRUTHS):
        keys = {text: _TRUTHS[key] if key in ("0", "1") else key for text, key in keys.items()}
    return {text: usual.setdefault(key, _without_zeros(text)) for text, key in keys.items()}


def with_usual_labels(data: Dataset, texts: Any, codes: NDArray[Any]) -> Dataset:
    """The data with the labels `texts[codes]`, each in one spelling, and the missing counted."""
    counts = dict(zip(texts, np.bincount(codes).tolist(), strict=True))
    missing, notes = data.schema.missing or (), list(data.notes)
    usual = {} if data.schema.is_format_1 else usual_spellings(counts, missing)
    labels = np.array([usual.get(text, text) for text in texts], object)
    if lacking := sum(counts[text] for text in texts if not usual.get(text, text)):
        spelled = missing_note(counts, missing)
        notes.append(
            f"no label in {counted(lacking, 'row')}, which training and scores leave out"
            + (f"; {spelled}" if spelled else "")
        )
    return replace(data, labels=labels[codes], notes=notes)


def missing_note(counts: Mapping[str, int], missing: Iterable[str]) -> str | None:
    keys = set(map(spelling, missing))
    if not (found := [text for text in counts if text and spelling(text) in keys]):
        return None
    cells = counted(sum(counts[text] for text in found), "cell")
    return (
        f"{listed(found)} ({cells}) means missing; {option('missing')} names other texts for that"
    )


def _without_zeros(text: str) -> str:
    whole = _WHOLE.fullmatch(text)
    return whole[1] or whole[2] if whole else text
