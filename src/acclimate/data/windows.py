"""Cutting a sensor log into windows. Labels play no part, so fit and predict cut alike."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from acclimate.data.dataset import Dataset, Indices, Origin, Store, Texts, by_stream
from acclimate.data.gaps import unbroken_runs
from acclimate.data.spools import SpooledArray
from acclimate.data.stores import Windows
from acclimate.errors import DataError
from acclimate.messages import counted, option, quoted


def cut(
    log: Dataset, length: int, values: SpooledArray, numbers: SpooledArray, strict: bool
) -> Dataset:
    """Full windows that do not overlap, from a data set of rows with these values and numbers.

    A window is only its start in one order of the rows, so that a long log takes little memory.
    """
    order, lengths = by_stream(log.codes, log.times)
    schema, runs = unbroken_runs(log, order, lengths)
    sizes = runs[:, 1] - runs[:, 0]
    if sizes.max(initial=0) < length:
        raise DataError(
            f"{log.source} has no full window of {length} rows: the longest run of one stream "
            f"without a gap has {sizes.max(initial=0)}"
        )
    starts = np.concatenate(
        [np.arange(a, b - length + 1, length) for a, b in runs[sizes >= length]]
    )
    starts = starts[np.argsort(order[starts])]
    notes = list(log.notes)
    if unplaced := len(log) - sizes.sum():
        notes.append(f"not used: {counted(unplaced, 'row')} without a usable stream or time")
    if leftover := sizes.sum() - len(starts) * length:
        notes.append(
            f"not used: {counted(leftover, 'leftover row')}, too few to fill a window of {length}"
        )

    incomplete = np.concatenate([~np.isfinite(rows).all(axis=1) for rows in values.blocks()])
    broken = sliding_window_view(incomplete[order], length)[starts]  # windows x time
    if strict and log.labels is not None and (lost := broken.any(axis=1)).any():
        gaps = sum(np.isnan(rows).sum(axis=0) for rows in values.blocks())
        name = quoted(schema.columns[np.argmax(gaps)].name)
        worst = f"column {name} is empty in {np.max(gaps):,} of {counted(len(log), 'row')}"
        if lost.all():
            raise DataError(
                f"{log.source}: every window has a missing value: {worst}. Fill it in, or leave "
                f"it out with {option('ignore')}"
            )
        notes.append(f"not used: {counted(lost.sum(), 'window')} with a missing value; {worst}")
        starts, broken = starts[~lost], broken[~lost]
    store = Windows(values, order, starts, length)
    labels = None
    if log.labels is not None:
        labels = _label(log.labels, store.rows(np.arange(len(starts))), notes)

    faults = {}
    for window in np.flatnonzero(broken.any(axis=1)).tolist():
        row = int(order[starts[window] + broken[window].argmax()])
        channel = schema.columns[np.isfinite(values[row : row + 1]).argmin()].name
        cause = log.origin.faults.get(row, f"column {quoted(channel)}: the value is missing")
        faults[window] = f"row {numbers.item(row)}, {cause}"
    first, last, source = order[starts], order[starts + length - 1], log.source
    identity = {}
    if shown := log.origin.identity.get("time"):
        identity = {"first_time": _Chosen(shown, first), "last_time": _Chosen(shown, last)}
    return Dataset.of(
        schema=schema,
        source=source,
        names=log.names,
        codes=log.codes[first],
        labels=labels,
        times=None if log.times is None else log.times[first],
        origin=Origin(
            store=store,
            place=lambda k: f"{source}, rows {numbers.item(first[k])} to {numbers.item(last[k])}",
            identity=identity,
            faults=faults,
            last_rows=lambda positions: store.rows(positions).max(axis=1),
        ),
        notes=notes,
        left_out=log.left_out,
    )


@dataclass(frozen=True)
class _Chosen:
    cells: Store
    rows: Indices

    def __getitem__(self, positions: Indices) -> Any:
        return self.cells[self.rows[positions]]


def _label(labels: Texts, rows: Indices, notes: list[str]) -> Texts:
    """The label of most of a window's rows; in a tie, the later one."""
    cells = labels[rows]
    chosen = cells[:, -1].copy()
    mixed = np.flatnonzero((cells != cells[:, -1:]).any(axis=1))
    for window in mixed:
        chosen[window] = Counter(cells[window, ::-1]).most_common(1)[0][0]
    if len(mixed):
        notes.append(
            f"the label changes within {counted(len(mixed), 'window')}; the commonest counts"
        )
    return chosen
