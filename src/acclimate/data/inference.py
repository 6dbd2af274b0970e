"""Deciding what a table's columns are. This happens once, for the data a model is fitted on."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date, time, timedelta
from typing import Any

import numpy as np

from acclimate.data.cells import MISSING, NESTED, as_level, as_number, as_text
from acclimate.data.dates import is_date
from acclimate.data.schema import Column
from acclimate.data.table import HEAD_CELLS, Table
from acclimate.errors import SampleError

FEW_LEVELS = 12
SURVEYED = 20
WORDS_OF_TEXT = 4  # in a typical cell; the names of levels are shorter
WORDS_OF_PHRASES = 1.5
ID_LIKE = "nearly every row has its own value, like an id or free text (see --text)"
FREE_TEXT = "it holds free text; name it with --text to use it"
IGNORED = "it is ignored, as asked"
DATES = "it holds dates or times; name it with --time to order the samples by it"
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|idx|index)|row)|.*[a-z]I[dD]")
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)*|__index_level_\d+__|\.\.\.\d+")
_PADDED_CODE = re.compile(r"0\d+")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*")
# A number in any dress: 1,234.5  (2.5)  2.5-  12%  $5  1,5E-3
_NUMBER_LIKE = re.compile(r"[-+(\N{MINUS SIGN}$€£ ]*,?\d[\d.,'\s]*([eE][-+]?\d+)?[-)%$€£]?")
_WITH_UNIT = re.compile(r"[-+]?\d+([.,]\d+ ?| )[^\d\s]{1,5}")  # 50.3kg  7 m/s
_WORD = re.compile(r"[\u3040-\u9fff]{1,3}|[^\W\d_]+")  # Chinese and Japanese have no spaces
_SPACED_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,3}|[^\s\u3040-\u9fff]+")  # nor Thai


def feature_columns(
    table: Table, names: Sequence[str], missing: Collection[str]
) -> tuple[Column, ...]:
    """The columns to learn from. Each other one joins the table's `left_out`."""
    columns = []
    for name in names:
        if _UNNAMED.fullmatch(name):
            if table.head(name, 1):
                table.left_out[name] = "it has no name, like a saved index"
            continue
        verdict = _feature(table, table.find(name, ""), MISSING | set(map(str.lower, missing)))
        if isinstance(verdict, Column):
            columns.append(verdict)
        else:
            table.left_out[name] = verdict
    return tuple(columns)


def only_text(table: Table, names: Sequence[str], features: Sequence[Column]) -> str | None:
    """The column of free text, if there is nothing else to learn from."""
    unused = [name for name in names if table.left_out.get(name) in (ID_LIKE, FREE_TEXT)]
    texts = [name for name in unused if _is_text(table, name)]
    if not texts and len(features) == 1 and not features[0].is_numeric:
        name = features[0].name  # texts that repeat often were taken for levels
        return name if _is_text(table, name) else None
    alone = len(texts) == 1 and all(len(table.counts(each.name)) == 1 for each in features)
    return texts[0] if alone else None


def _is_text(table: Table, name: str) -> bool:
    """Sentences, or many different phrases. An id has no spaces."""
    cells = set(map(as_text, table.head(name, HEAD_CELLS)))
    words = [word for cell in cells for word in _SPACED_WORD.findall(cell) if _WORD.search(word)]
    least = WORDS_OF_PHRASES if len(cells) > 2 * FEW_LEVELS else WORDS_OF_TEXT
    return len(words) >= least * max(len(cells), 1) and name not in table.categorical


def is_fraction(text: str) -> bool:
    return len(text) < 100 and bool(_FRACTION.fullmatch(text))


def _feature(table: Table, name: str, missing: Collection[str]) -> Column | str:
    head, declared = table.head(name, SURVEYED), name in table.categorical
    if any(isinstance(cell, NESTED) for cell in head):
        return "its cells are not single values"
    texts = [text for text in map(as_text, head) if text.lower() not in missing]
    if not declared and (
        sum(map(is_fraction, texts)) > len(texts) / 2 or _has_fractions(table, name)
    ):
        return Column(name, "number")  # fractions are measurements, never codes or ids
    if head and isinstance(head[0], date | time | timedelta | np.datetime64 | np.timedelta64):
        return DATES
    try:
        counts = table.counts(name)
    except TypeError:
        return "its cells are not single values"
    rows, cells = counts.total(), [c for c in counts if as_text(c).lower() not in missing]
    if not cells:
        return "it is empty"
    texts = [as_text(cell) for cell in cells[:SURVEYED]]
    if sum(map(is_date, texts)) > len(texts) / 2:
        return DATES
    many = len(cells) > max(2 * FEW_LEVELS, rows / 2)
    if not declared and _holds_numbers(cells, counts, rows):
        numbered = many and len(cells) == rows and _ID_NAME.fullmatch(name)
        return ID_LIKE if numbered else Column(name, "number")
    words = np.median([len(_WORD.findall(text)) for text in texts])
    if not (many or declared) and len(cells) > 2 * FEW_LEVELS and words >= WORDS_OF_TEXT:
        return FREE_TEXT
    return ID_LIKE if many else Column(name, "category")


def _has_fractions(table: Table, name: str) -> bool:
    plain = next(table.blocks([name])).plain(name)
    return plain is not None and plain.dtype.kind == "f" and bool(np.any(np.modf(plain)[0] > 0))


def _holds_numbers(cells: Sequence[Any], counts: Mapping[Any, int], rows: int) -> bool:
    """True also for numbers with some bad cells, so that those are reported and not hidden."""
    whole, words = True, []
    for cell in cells:
        if len(cells) <= FEW_LEVELS and as_level(cell) in ("True", "False"):
            return False
        try:
            whole &= as_number(cell).is_integer()
        except SampleError:
            text = as_text(cell)[:100]
            whole &= not is_fraction(text)
            measured = len(cells) > 2 * FEW_LEVELS and _WITH_UNIT.fullmatch(text)
            if not (measured or _NUMBER_LIKE.fullmatch(text)):
                words.append(cell)
    if whole and any(isinstance(cell, str) and _PADDED_CODE.fullmatch(cell) for cell in cells):
        return False
    worded = sum(counts[word] for word in words)
    usual = worded > (max(1, rows / 100) if whole else rows / 2)  # else some stray cells
    if usual and len(cells) <= min(FEW_LEVELS, rows / 4):
        return False  # a short scale, such as 0, 1, 2, 3+
    return len(words) <= len(cells) / 2
