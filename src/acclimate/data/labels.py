"""One rule for the spellings of labels and of a category's levels.

`1.0` is `1`, and words that differ only in case are one. Single letters, and codes such as
`hId`, stay apart. `1` and `0` stand for `True` and `False`.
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
from acclimate.messages import counted, listed, option, quoted

MISSING = ("NA", "N/A", "#N/A", "NaN", "null")  # beside the empty cell
_WHOLE = re.compile(r"([-+]?\d+)(?:[.,]0{1,2}|\.0+)")
_SIGN = re.compile(r"^\+(?=\d+$)|^-(?=0$)")  # that changes no number
_LETTER = re.compile(r"(\D)\1?", re.IGNORECASE)  # also twice, as in the genotypes AA and Aa
_CODE = re.compile(r"[a-z]+[A-Z]")  # nobody retypes a word as hId or mW
_TRUTHS = {"1": "true", "0": "false", "true": "1", "false": "0"}


class Vocabulary:
    """Finds cells among known texts.

    >>> [Vocabulary(["False", "True"]).index(cell) for cell in ("TRUE", 0.0, "maybe")]
    [1, 0, -1]
    """

    def __init__(self, known: Sequence[str]) -> None:
        self._indexes = [(key, _unique(list(map(key, known)))) for key in (str, spelling, _folded)]

    def index(self, cell: Any) -> int:
        """The place of the known text that `cell` spells, or -1."""
        text = as_id(cell)
        for key, index in self._indexes:
            if (found := index.get(key(text))) is not None:
                return found
        return index.get(_TRUTHS.get(_folded(text), text), -1)


def spelling(text: str) -> str:
    """What all the spellings of a text share."""
    return text if _CODE.match(text) else _folded(text)


def usual_spellings(counts: Mapping[str, int], missing: Iterable[str]) -> dict[str, str]:
    """For each text the commonest of its spellings, or "" if it means a missing value."""
    usual = dict.fromkeys(map(spelling, ("", *missing)), "")
    keys = {text: spelling(text) for text in sorted(counts, key=lambda t: (-counts[t], t))}
    if set(keys.values()) - set(usual) <= set(_TRUTHS):
        keys = {text: _TRUTHS[key] if key in ("0", "1") else key for text, key in keys.items()}
    return {text: usual.setdefault(key, _without_zeros(text)) for text, key in keys.items()}


def with_usual_labels(
    data: Dataset, texts: Any, codes: NDArray[Any], needed: bool = True
) -> Dataset:
    """The data with the labels `texts[codes]`, each in one spelling.

    Missing ones get a note if labels are `needed`, as they are not to predict.
    """
    counts = dict(zip(texts, np.bincount(codes).tolist(), strict=True))
    missing, notes = data.schema.missing or (), list(data.notes)
    usual = {} if data.schema.is_format_1 else usual_spellings(counts, missing)
    if needed and (lacking := sum(counts[text] for text in texts if not usual.get(text, text))):
        notes.append(f"no label in {counted(lacking, 'row')}, which training and scores leave out")
    notes += spelling_notes(data.schema.label, counts, usual)
    labels = np.array([usual.get(text, text) for text in texts], object)
    return replace(data, labels=labels[codes], notes=notes)


def spelling_notes(column: str, counts: Mapping[str, int], usual: Mapping[str, str]) -> list[str]:
    """What was read as missing, and what as another spelling."""
    where, notes = f"in column {quoted(column)},", []
    if missing := [text for text, meant in usual.items() if text and not meant]:
        cells = counted(sum(counts[text] for text in missing), "cell")
        notes.append(
            f"{where} {listed(missing)} ({cells}) means missing; "
            f"{option('missing')} names other texts for that"
        )
    if merged := [text for text, meant in usual.items() if meant not in ("", text)]:
        meant = list(dict.fromkeys(usual[text] for text in merged))
        notes.append(f"{where} {listed(merged, 5)} counts as {listed(meant, 5)}")
    return notes


def _unique(keys: list[str]) -> dict[str, int]:
    counts = Counter(keys)
    return {key: k for k, key in enumerate(keys) if counts[key] == 1}


def _folded(text: str) -> str:
    return text if _LETTER.fullmatch(text) else _SIGN.sub("", _without_zeros(text)).casefold()


def _without_zeros(text: str) -> str:
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text
