"""What reading asks of a kind of input. Each kind is one module of `acclimate.modalities`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

from acclimate.data.dataset import Dataset
from acclimate.data.schema import Schema
from acclimate.data.table import Table
from acclimate.errors import DataError
from acclimate.messages import listed, option

JUDGED_CELLS = 5


@dataclass(frozen=True, kw_only=True)
class Options:
    """How one source is read."""

    labelled: bool
    strict: bool  # whether a bad cell stops the job, or is a fault of its own sample
    training: bool = False  # whether the schema is still being settled
    time_format: str | None = None
    decimal: str | None = None


class Modality(Protocol):
    """`modalities.base.Preprocessor` has these as class methods, and describes them."""

    array_form: str
    suffixes: tuple[str, ...]

    def holds_array(self, x: Any) -> bool: ...
    def holds_cell(self, cell: Any) -> bool: ...
    def holds_rows(self, schema: Schema) -> bool: ...
    def infer(self, table: Table, schema: Schema, names: list[str]) -> Schema: ...
    def read(self, table: Table, schema: Schema, options: Options) -> Dataset: ...


def modalities() -> Mapping[str, Modality]:
    """By `Schema.kind`. They are plug-ins: they build on this package, which names none of them."""
    return import_module("acclimate.modalities").MODALITIES


def sample_column(table: Table, names: Sequence[str]) -> tuple[str, str] | None:
    """The column that holds a whole sample in each cell, and their kind, if there is one."""
    cells = {name: head for name in names if (head := table.head(name, JUDGED_CELLS))}
    found = [(name, kind) for name in cells if (kind := _usual_kind(cells[name]))]
    # Embedded samples often keep their file names beside them.
    found = [each for each in found if not isinstance(cells[each[0]][0], str)] or found
    if len(found) > 1:
        raise DataError(
            f"{table.source} has several columns of whole samples ({listed(list(dict(found)))}); "
            f"keep one, and leave out the rest with {option('ignore')}"
        )
    return found[0] if found else None


def _usual_kind(cells: Sequence[Any]) -> str | None:
    """One cell cannot tell: it may be a broken file, or a message that ends in a file's name."""
    known = modalities()
    kinds = (next((k for k in known if known[k].holds_cell(cell)), None) for cell in cells)
    return Counter(kinds).most_common(1)[0][0]
