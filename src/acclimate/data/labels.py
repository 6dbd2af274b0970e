"""Finding a cell among a model's labels."""

from collections.abc import Sequence
from typing import Any

from acclimate.data.cells import as_id


class Vocabulary:
    def __init__(self, known: Sequence[str]) -> None:
        self._index = {text: k for k, text in enumerate(known)}

    def index(self, cell: Any) -> int:
        """The place of the known text that `cell` spells, or -1."""
        return self._index.get(as_id(cell), -1)
