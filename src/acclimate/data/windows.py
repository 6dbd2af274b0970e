"""Cutting a sensor log into windows. Labels play no part, so fit and predict cut alike."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from msgspec import structs
from numpy.lib.stride_tricks import sliding_window_view

from acclimate.data.columns import Columns
from acclimate.data.dataset import Dataset, Floats, Indices, Origin, Store, Texts, by_stream
from acclimate.data.gaps import unbroken_runs
from acclimate.data.modality import Options
from acclimate.data.scratch import DiskArray
from acclimate.errors import DataError
from acclimate.messages import counted, option, quoted


def cut(log: Dataset, length: int, options: Options) -> Dataset:
    """Full windows that do not overlap, from a data set of rows.

    A window is only its start in one order of the rows, so that a long log takes little memory.
    """
    columns, numbers = cast(Columns, log.origin.store), log.origin.numbers
    order, lengths = by_stream(log.codes, log.times)
    schema, runs = unbroken_runs(log, order, lengths)
    notes = list(log.notes)
    starts = _starts(log, runs, length, schema.gap, notes)
    starts = starts[np.argsort(order[starts])]

    incomplete = np.frombuffer(columns.incomplete, bool)
    broken = sliding_window_view(incomplete[order], length)[starts]  # windows x time
    if options.strict and (lost := broken.any(axis=1)).any():
        name = quoted(schema.columns[columns.gaps.argmax()].name)
        worst = f"column {name} is empty in {columns.gaps.max():,} of {counted(len(log), 'row')}"
        if lost.all():
            raise DataError(
                f"{log.source}: every window has a missing value: {worst}. Fill it in, or leave "
                f"it out with {option('ignore')}"
            )
        notes.append(f"not used: {counted(lost.sum(), 'window')} with a missing value; {worst}")
        starts, broken = starts[~lost], broken[~lost]
    store = _Windows(columns.rows, order, starts, length)
    labels = None
    if log.labels is not None:
        labels = _labels(log.labels[store.rows(np.arange(len(starts)))], notes)

    faults = {}
    for window in np.flatnonzero(broken.any(axis=1)).tolist():
        row = int(order[starts[window] + broken[window].argmax()])
        channel = schema.columns[np.isfinite(columns.rows[row]).argmin()].name
        cause = log.origin.faults.get(row, f"column {quoted(channel)}: the value is missing")
        faults[window] = f"row {numbers[row]}, {cause}"
    first, last, source = order[starts], order[starts + length - 1], log.source
    identity = {}
    if shown := log.origin.identity.get("time"):
        identity = {"first_time": _Chosen(shown, first), "last_time": _Chosen(shown, last)}
    return replace(
        log.take(first),
        schema=structs.replace(schema, shape=(len(schema.columns), length)),
        labels=labels,
        positions=np.arange(len(first), dtype=np.int32),
        origin=Origin(
            store=store,
            place=lambda k: f"{source}, rows {numbers[first[k]]} to {numbers[last[k]]}",
            identity=identity,
            faults=faults,
            last_rows=lambda positions: store.rows(positions).max(axis=1),
            log=log if options.training else None,
        ),
        notes=notes,
    )


def _starts(
    log: Dataset, runs: Indices, length: int, gap: float | None, notes: list[str]
) -> Indices:
    sizes = runs[:, 1] - runs[:, 0]
    remedy = ""
    if gap and len(runs) > len(log.names):
        remedy = f". A step in time over {gap:g} is a gap; {option('gap')} sets that for training"
    if unplaced := len(log) - sizes.sum():
        notes.append(f"not used: {counted(unplaced, 'row')} without a usable stream or time")
    if unplaced == len(log):
        raise DataError(f"{log.place(0)}, {log.origin.faults[0]}")
    if sizes.max() < length:
        raise DataError(
            f"{log.source} has no full window of {length} rows: the longest run of one stream "
            f"without a gap has {sizes.max()}{remedy}"
        )
    if leftover := (sizes % length).sum():
        notes.append(
            f"not used: {counted(leftover, 'leftover row')}, too few to fill a window of {length}"
            + (remedy if leftover > len(log) / 4 else "")
        )
    return np.concatenate([np.arange(a, b - length + 1, length) for a, b in runs[sizes >= length]])


@dataclass(frozen=True)
class _Windows:
    log: DiskArray  # rows x channels
    order: Indices  # the log's rows, stream by stream in time
    starts: Indices  # of each window in `order`
    length: int

    def rows(self, positions: Indices) -> Indices:
        """Windows x time."""
        return self.order[self.starts[positions, None] + np.arange(self.length)]

    def __getitem__(self, positions: Indices) -> Floats:
        rows = self.rows(positions)
        return self.log[rows.ravel()].reshape(*rows.shape, self.log.shape[1]).transpose(0, 2, 1)


@dataclass(frozen=True)
class _Chosen:
    cells: Store
    rows: Indices

    def __getitem__(self, positions: Indices) -> Any:
        return self.cells[self.rows[positions]]


def _labels(cells: Texts, notes: list[str]) -> Texts:
    """The label of most of a window's rows, which may be none; in a tie, the later one."""
    chosen = cells[:, -1].copy()
    mixed = np.flatnonzero((cells != cells[:, -1:]).any(axis=1))
    for window in mixed:
        chosen[window] = Counter(cells[window, ::-1]).most_common(1)[0][0]
    if len(mixed):
        notes.append(
            f"the label changes within {counted(len(mixed), 'window')}; the commonest counts"
        )
    return chosen
