"""Free text, as the tokens of a sentence encoder."""

import re
from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from acclimate.data.assembly import NEEDED, assemble
from acclimate.data.cells import as_id
from acclimate.data.dataset import Dataset, Indices
from acclimate.data.modality import Options
from acclimate.data.schema import Schema
from acclimate.data.scratch import Records
from acclimate.data.table import Block, Table
from acclimate.errors import DataError, SampleError
from acclimate.modalities.base import Preprocessor, by_name, spread_out

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
CHARACTERS_A_TOKEN = 16  # more than any real text has; the rest of a text is not even read
SURVEYED_TEXTS, SURVEYED_CHARACTERS = 1000, 1000
# English prose is half common words, and Dutch, its nearest, about an eighth.
COMMON_WORDS, FOREIGN_LETTERS = 0.25, 0.01


class TextPreprocessor(Preprocessor, frozen=True, tag="text"):
    """Gives each of a text's first `length` tokens as its id plus one, and then zeros."""

    column: str
    length: int = 0
    tokenizer: str = ""  # the backbone's tokenizer.json, set to cut at `length` and not to pad

    @classmethod
    def read(cls, table: Table, schema: Schema, options: Options) -> Dataset:
        return assemble(table, schema, options, TextColumn(table, schema))

    @classmethod
    def fit(cls, data: Dataset, **settings: Any) -> Self:
        """Without the tokenizer, which comes with the backbone."""
        return cls(_column(data.schema))

    @classmethod
    def default_backbone(cls, data: Dataset) -> str:
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        words = re.findall(r"[^\W\d_]+", " ".join(_survey(data)).lower())
        letters = "".join(words)
        common = sum(word in ENGLISH_STOP_WORDS for word in words) >= COMMON_WORDS * len(words)
        plain = sum(not letter.isascii() for letter in letters) <= FOREIGN_LETTERS * len(letters)
        return ENGLISH if common and plain else MULTILINGUAL

    def describe(self, data: Dataset) -> Iterator[tuple[str, str]]:
        yield "samples", f"texts of about {np.median(list(map(len, _survey(data)))):.0f} characters"
        yield "encoder", self.default_backbone(data)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.length,)

    @property
    def numeric(self) -> int:
        return 0

    def example(self) -> Any:
        return "some text"

    def sample(self, raw: Any) -> NDArray[np.float32]:
        cell = by_name(raw, (self.column,))[0] if hasattr(raw, "keys") else raw
        text = _text(cell)[: CHARACTERS_A_TOKEN * self.length]
        ids = self._tokenizer.encode(text).ids
        prepared = np.zeros(self.length, np.float32)
        prepared[: len(ids)] = np.add(ids, 1)
        return prepared

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        return Tokenizer.from_str(self.tokenizer)


class TextColumn:
    """A table's texts, which move to disk as they grow."""

    def __init__(self, table: Table, schema: Schema) -> None:
        if table.x is not None:
            raise DataError(f"the model takes texts, but {table.source} has an array x")
        self.names, self._texts = [table.find(_column(schema), NEEDED)], Records()

    def add(self, block: Block) -> None:
        texts, codes = block.convert(self.names[0], _text, "")
        self._texts.extend([texts[code].encode() for code in codes.tolist()])

    def __getitem__(self, positions: Indices) -> Iterator[str]:
        return (self._texts[position].decode() for position in positions.tolist())


def _text(cell: Any) -> str:
    """A missing one is empty, and half of a surrogate pair is a question mark."""
    if isinstance(cell, PathLike):
        raise SampleError("expected a text, but got a path")
    return as_id(cell).encode(errors="replace").decode()


def _column(schema: Schema) -> str:
    return schema.text or schema.source_column or ""


def _survey(data: Dataset) -> list[str]:
    raw = data.raw(spread_out(len(data), SURVEYED_TEXTS))
    texts = raw[data.schema.text] if data.schema.text else raw
    return [text[:SURVEYED_CHARACTERS] for text in texts]
