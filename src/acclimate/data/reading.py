"""The two ways in: `read` for data to learn from, `read_for` for data to give a fitted model."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import UNSET, structs
from numpy.typing import NDArray

from acclimate.data.assembly import assemble, vector_of
from acclimate.data.cells import as_text, matching
from acclimate.data.dataset import Dataset
from acclimate.data.folders import read_folder
from acclimate.data.inference import IGNORED, feature_columns, first_cell, whole_sample_column
from acclimate.data.labels import MISSING
from acclimate.data.schema import Kind, Schema
from acclimate.data.scores import with_scores
from acclimate.data.sources import open_table
from acclimate.data.table import Table
from acclimate.data.times import Clock
from acclimate.errors import DataError, SettingError
from acclimate.messages import listed, option, printable, quoted

logger = logging.getLogger(__name__)

FOR_THE_LABEL = (
    f"for the label; name one with {option('label')}, or give unlabelled samples straight to "
    "predict or predict_many"
)


def read(
    source: Any,
    *,
    label: str | None = None,
    stream: str | None = None,
    time: str | None = None,
    window: int | None = None,
    ignore: str | Iterable[str] | None = None,
    gap: float | None = None,
    missing: str | Iterable[str] | None = None,
    scores: str | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Read labelled samples from a path, a DataFrame, an Arrow table or a mapping of arrays.

    `label`, `stream` and `time` name columns; the first two default to "label" and "stream".
    `window` cuts a sensor log into samples of that many rows. `ignore` names columns to leave out.
    """
    label = "label" if label is None else as_text(label)
    stream = "stream" if stream is None else as_text(stream)
    ignore = [ignore] if isinstance(ignore, str | int) else list(() if ignore is None else ignore)
    if window is not None and window < 2:
        raise SettingError(f"a window needs at least 2 rows, not {window}")
    if _is_folder(source):
        if time is not None or window is not None:
            raise SettingError("--time and --window need a table; a folder of images has no time")
        if scores is not None:
            raise SettingError(f"{option('scores')} needs a table; a folder has no columns")
        if ignore:
            raise SettingError(f"{option('ignore')} needs a table; a folder has no columns")
        return _announced(read_folder(Path(source), Schema(kind="image"), labelled=True))
    with open_table(source, stream, decimal, encoding) as opened:
        table = opened.whole()
        roles = Schema(
            kind="table",
            stream=table.find(stream, f"for the stream; name one with {option('stream')}"),
            label=table.find(label, FOR_THE_LABEL),
            time=None if time is None else table.find(as_text(time), f"for {option('time')}"),
            window=window,
            gap=gap,
            missing=(missing,)
            if isinstance(missing, str)
            else tuple(MISSING if missing is None else missing),
            time_format=time_format or UNSET,
        )
        if len({roles.label, roles.stream, roles.time}) < 3:
            raise SettingError("the label, the stream and the time must be different columns")
        if not len(table):
            raise table.empty()
        ignored = _ignored(table, roles, ignore)
        if scores is not None:
            roles, unused = with_scores(table, roles, scores, ignored)
            ignored |= unused
        schema, left_out = _infer(table, roles, ignored)
        return _announced(assemble(table, schema, True, ignored | left_out))


def read_for(
    schema: Schema,
    source: Any,
    *,
    labelled: bool,
    strict: bool = True,
    time_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Read new data as a model's own was read. Without labels, bad cells fail only their sample."""
    if isinstance(source, Dataset):
        return _checked(schema, source, labelled)
    if _is_folder(source):
        if schema.kind != "image":
            raise DataError(f"{printable(str(source))} is a folder, but the model takes no images")
        return _announced(read_folder(Path(source), structs.replace(schema, time=None), labelled))
    if time_format:
        schema = structs.replace(schema, time_format=time_format)
    with open_table(source, schema.stream, decimal, encoding) as table:
        if table.x is not None and schema.window and not matching(schema.time or "", table.names):
            schema = structs.replace(schema, time=None)  # windows cut already need no row times
        return _announced(assemble(table, schema, labelled, {}, strict))


def times_of(schema: Schema, columns: Any) -> NDArray[np.float64] | None:
    """The times of a DataFrame or a dict of columns, NaN where one is unusable.

    `None` if the model has no time column, or `columns` lack it.
    """
    with open_table(columns, schema.stream) as table:
        if schema.time is None or not matching(schema.time, table.names):
            return None
        clock = Clock(table, table.find(schema.time, ""), schema.time_format or None)
        return np.concatenate([[], *(clock.read(block)[0] for block in table.blocks([clock.name]))])


def _is_folder(source: Any) -> bool:
    return isinstance(source, str | PathLike) and Path(source).is_dir()


def _announced(data: Dataset) -> Dataset:
    for note in data.notes:
        logger.info("%s: %s", data.source, note)
    return data


def _ignored(table: Table, roles: Schema, names: Iterable[str]) -> dict[str, str]:
    """They are simply not among the schema's columns, so a manifest needs no word on them."""
    ignored = {}
    for name in map(as_text, names):
        # Not `find` alone, which refuses a name that two columns share.
        for own in matching(name, table.names) or [table.find(name, "to ignore")]:
            if own in (roles.label, roles.stream, roles.time):
                raise SettingError(f"cannot ignore {quoted(own)}: it is the label, stream or time")
            ignored[own] = IGNORED
    return ignored


def _infer(table: Table, roles: Schema, ignored: Iterable[str]) -> tuple[Schema, dict[str, str]]:
    """The whole schema, and why each column that it does not use is left out."""
    taken = {roles.label, roles.stream, roles.time, *ignored, *(c.name for c in roles.columns)}
    names = [name for name in table.names if name not in taken]
    found = (_kind_of_x(table), "x") if table.x is not None else whole_sample_column(table, names)
    if found is None:
        return _infer_features(table, roles, names)
    kind, name = found
    if roles.scores:
        raise SettingError(f"{option('scores')} needs a table, but {table.source} holds {kind}s")
    if roles.window:
        raise SettingError(f"--window cuts a log of rows, but {table.source} holds whole {kind}s")
    shape = None
    if kind != "image":
        shape = vector_of(first_cell(table, name)).shape if table.x is None else table.x.shape[1:]
    column = name if table.x is None else None
    unused = {other: f"the samples are in {quoted(name)}" for other in names if other != name}
    return structs.replace(roles, kind=kind, source_column=column, shape=shape), unused


def _infer_features(table: Table, roles: Schema, names: list[str]) -> tuple[Schema, dict[str, str]]:
    columns, left_out = feature_columns(table, names)
    schema, columns = roles, [*columns, *roles.columns]
    if roles.window:
        left_out |= {c.name: "a log's channels are numbers" for c in columns if c.type != "number"}
        columns = [column for column in columns if column.type == "number"]
        schema = structs.replace(roles, kind="window", shape=(len(columns), roles.window))
    if not columns:
        why = "".join(f"; {quoted(name)}: {why}" for name, why in list(left_out.items())[:5])
        raise DataError(f"{table.source} has no column to learn from{why}")
    return structs.replace(schema, columns=tuple(columns)), left_out


def _kind_of_x(table: Table) -> Kind:
    shape, dtype = table.x.shape, table.x.dtype
    if 0 not in shape[1:]:
        if len(shape) == 2 and dtype.kind in "biuf":
            return "vector"
        if len(shape) == 3 and dtype.kind == "f":
            return "window"
        coloured = len(shape) == 4 and (shape[3] <= 4 or shape[1] in (1, 3))
        if dtype == "uint8" and (len(shape) == 3 or coloured):
            return "image"
    raise DataError(
        f"{table.source}: x is {dtype} of shape {shape}. Images are uint8, N x H x W or "
        "N x H x W x C; features are float, N x F; windows are float, N x channels x time"
    )


def _checked(schema: Schema, data: Dataset, labelled: bool) -> Dataset:
    own = data.schema
    if labelled and data.labels is None:
        raise DataError(f"{data.source} was read without labels")
    if own.kind != schema.kind:
        raise DataError(f"the model takes {schema.kind} samples, but {data.source} has {own.kind}s")
    lacking = [column for column in schema.columns if column not in own.columns]
    if lacking and own.columns:
        raise DataError(
            f"{data.source} was not read with the model's {lacking[0].type} column "
            f"{listed([lacking[0].name])}; pass the file itself, to have it read the model's way"
        )
    if own.shape != schema.shape and not (schema.columns and own.window == schema.window):
        raise DataError(
            f"the model takes samples of shape {schema.shape}, but {data.source} has {own.shape}"
        )
    if own.interval and schema.interval and not 0.8 <= own.interval / schema.interval <= 1.25:
        raise DataError(
            f"{data.source} has a row every {own.interval:g}, "
            f"but the model learned from one every {schema.interval:g}"
        )
    return data if labelled else replace(data, labels=None)
