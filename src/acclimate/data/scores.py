"""Probabilities from the user's own model, in columns named PREFIX+LABEL."""

from collections import Counter

import numpy as np
from msgspec import UNSET, UnsetType, structs
from numpy.typing import NDArray

from acclimate.data.cells import as_id
from acclimate.data.labels import Vocabulary, usual_spellings
from acclimate.data.schema import Column, Schema
from acclimate.data.table import Table
from acclimate.errors import DataError, SettingError
from acclimate.messages import listed, natural_sorted, option, quoted

FLOOR = 1e-5  # a probability that was rounded to 0 must not rule its class out
NO_PROBABILITY = "expected a probability, from 0 to 1"


def with_scores(
    table: Table, roles: Schema, prefix: str, names: list[str]
) -> tuple[Schema, list[str]]:
    """The schema with each label's column, and the other `names`, which may be features."""
    if roles.window or roles.source_column is not None or table.x is not None:
        raise SettingError(f"{option('scores')} needs a table in which each row is a sample")
    counts: Counter[str] = Counter()
    for block in table.blocks([roles.label]):
        texts, codes = block.convert(roles.label, as_id, "")
        counts.update(texts[code] for code in codes.tolist())
    labels = natural_sorted(set(usual_spellings(counts, roles.missing or ()).values()) - {""})
    known, found = Vocabulary(labels), dict.fromkeys(labels, "")
    for name in names:
        if not name.casefold().startswith(prefix.casefold()):
            continue
        if (k := known.index(name[len(prefix) :])) < 0:
            if prefix:
                table.left_out[name] = "it is named like a score, but for no label"
        elif found[labels[k]]:
            both = listed([found[labels[k]], name])
            raise DataError(f"{table.source} has two scores for {quoted(labels[k])}: {both}")
        else:
            found[labels[k]] = name
    lacking = [prefix + label for label in labels if not found[label]]
    if len(lacking) > (len(labels) == 2):
        raise DataError(
            f"{table.source} has no column {listed(lacking, 5)} for {option('scores')}; "
            f"it has {listed(table.names, 30)}"
        )
    columns = tuple(Column(name, "score") for name in found.values() if name)
    others = [name for name in names if name not in found.values() and name not in table.left_out]
    return structs.replace(roles, columns=columns, scores=tuple(found.items())), others


def is_probability(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    return (values >= -FLOOR) & (values <= 1 + FLOOR)


def log_scores(given: NDArray[np.float64], complement: int | UnsetType) -> NDArray[np.float64]:
    """Rows of log-probabilities. The label at `complement` takes what the others leave."""
    given = np.where(is_probability(given), given, 0)
    if complement is not UNSET:
        given = np.insert(given, complement, 1 - given.sum(axis=1), axis=1)
    floored = np.maximum(given, FLOOR)
    return np.log(floored / floored.sum(axis=1, keepdims=True))
