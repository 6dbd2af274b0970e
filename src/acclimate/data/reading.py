"""The two ways in: `read` for data to learn from, `read_for` for data to give a fitted model."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from acclimate.data.cells import as_text, matching
from acclimate.data.dataset import Codebook, Dataset, Floats, factorize, labels_of
from acclimate.data.dates import TIME_FORMAT
from acclimate.data.folders import read_folder
from acclimate.data.inference import IGNORED, is_fraction
from acclimate.data.labels import MISSING, with_usual_labels
from acclimate.data.modality import Options, modalities, sample_column
from acclimate.data.schema import Schema
from acclimate.data.scores import with_scores
from acclimate.data.sources import holds_files, open_table
from acclimate.data.sources.arrays import ArrayTable, column_names, columns_of
from acclimate.data.table import Table
from acclimate.data.timeline import Timeline
from acclimate.errors import DataError, SettingError
from acclimate.messages import listed, option, printable, quoted

logger = logging.getLogger(__name__)

MANY_FEATURES = 10
FOR_THE_LABEL = (
    f"for the label; name one with {option('label')}, or give unlabelled samples straight to "
    "predict or predict_many"
)


def read(
    source: Any,
    *,
    label: str | None = None,
    stream: str | None = None,
    time: str | Sequence[str] | None = None,
    window: int | None = None,
    ignore: str | Iterable[str] | None = None,
    gap: float | None = None,
    missing: str | Iterable[str] | None = None,
    scores: str | None = None,
    text: str | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Read labelled samples from a path, a DataFrame, an Arrow table or a mapping of arrays.

    `label`, `stream` and `time` name columns; the first two default to "label" and "stream", and
    `time` may be a date's column and a time of day's. `ignore` names columns to leave out.
    `window` cuts a sensor log into samples of that many rows, and none crosses a step in time
    longer than `gap`. `missing` replaces the texts that mean a missing value. Columns named
    `scores` + label hold your own model's probabilities. `text` names a column of free text,
    which is otherwise used only if it is the one feature. `time_format` (as for `strptime`),
    `decimal` and `encoding` say how a file is written, where it cannot tell.

    >>> rows = {"site": ["a", "a", "b"], "fault": ["Leak", "leak", "NA"], "bar": [1.5, 1.2, 2.0]}
    >>> data = read(rows, label="fault", stream="site")
    >>> data.labels.tolist(), len(data.labelled())
    (['Leak', 'Leak', ''], 2)
    """
    schema = Schema(kind="", missing=_texts(MISSING if missing is None else missing))
    if holds_files(source):
        _refuse_for_folders(
            label=label, stream=stream, time=time, window=window, ignore=ignore or None, gap=gap,
            scores=scores, text=text, time_format=time_format, decimal=decimal, encoding=encoding,
        )  # fmt: skip
        return _of_classes(_read_folder(source, schema, True))
    if window is not None and window < 2:
        raise SettingError(f"a window needs at least 2 rows, not {window}")
    if gap is not None and not (time is not None and window and 0 < gap < math.inf):
        raise SettingError(f"{option('gap')} is a step above 0, and needs --time and --window")
    options = Options(
        labelled=True, strict=True, training=True, time_format=time_format, decimal=decimal
    )
    stream = "stream" if stream is None else as_text(stream)
    table = open_table(source, stream, encoding, hold=True)
    schema = _with_roles(table, schema, label, stream, _texts(time))
    schema = structs.replace(schema, window=window, gap=gap and float(gap))
    _check_options(schema, options)
    roles = {schema.label, schema.stream, *schema.time_columns}
    _ignore(table, roles, _texts(ignore))
    if next(table.blocks([schema.stream]), None) is None:
        raise table.empty()
    names = [name for name in table.names if name not in roles and name not in table.left_out]
    if text is not None:
        schema, names = _with_text(table, schema, as_text(text), names)
    schema = _with_kind(table, schema, names)
    if scores is not None:
        schema, names = with_scores(table, schema, scores, names)
    schema = modalities()[schema.kind].infer(table, schema, names)  # which may narrow the kind
    return _of_classes(modalities()[schema.kind].read(table, schema, options))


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
    """Read new data as a model's own was read.

    A bad cell stops a `labelled` and `strict` read. Otherwise it fails only its own sample.
    """
    if isinstance(source, Dataset):
        return _checked(schema, source, labelled)
    modality = modalities()[schema.kind]
    if holds_files(source):
        if not modality.suffixes:
            raise DataError(f"{printable(str(source))} is a folder, but the model takes no files")
        _refuse_for_folders(time_format=time_format, decimal=decimal, encoding=encoding)
        return _announced(_read_folder(source, schema.without_time(), labelled))
    options = Options(
        labelled=labelled, strict=labelled and strict, time_format=time_format, decimal=decimal
    )
    _check_options(schema, options)
    table = open_table(source, schema.stream, encoding)
    return _announced(modality.read(table, schema, options))


def times_of(schema: Schema, columns: Any, streams: Any = None) -> Floats | None:
    """The times of a DataFrame or a dict of columns, NaN where one is unusable.

    `None` if the model has no time column, or `columns` lack it. `streams` has each row's stream,
    since a clock is followed past midnight stream by stream.
    """
    found = [matching(name, column_names(columns)) for name in schema.time_columns]
    if not found or not all(found):
        return None
    table = ArrayTable("the samples", columns_of(columns, [names[0] for names in found]))
    timeline = Timeline(table.names)
    for block in table.blocks(table.names):
        timeline.add(block)
    codes = Codebook().codes([0] * len(table.rows) if streams is None else list(streams))
    return timeline.times(table.source, schema, None, codes, {})[1]


def _texts(given: Any) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(map(as_text, given if several else [] if given is None else [given]))


def _refuse_for_folders(**given: Any) -> None:
    for name, value in given.items():
        if value is not None:
            flag = "--" + name.replace("_", "-")
            raise SettingError(f"{flag} needs a table; a folder of files has no columns")


def _check_options(schema: Schema, options: Options) -> None:
    if options.decimal not in (None, ".", ","):
        raise SettingError(f"{option('decimal')} is '.' or ',', not {options.decimal!r}")
    if options.time_format is not None and not (schema.time and "%" in options.time_format):
        raise SettingError(f"{TIME_FORMAT} needs a time column, and codes such as %H:%M")


def _read_folder(source: Any, schema: Schema, labelled: bool) -> Dataset:
    data = read_folder(Path(source), schema, labelled)
    return with_usual_labels(data, *factorize(data.labels)) if labelled else data


def _announced(data: Dataset) -> Dataset:
    for note in data.notes:
        logger.info("%s: %s", data.source, note)
    return data


def _of_classes(data: Dataset) -> Dataset:
    """The data, if its labels are classes to learn."""
    counts = Counter(filter(None, labels_of(data)))
    where = f"{data.source}, column {quoted(data.schema.label)}"
    if not counts:
        raise DataError(f"{where}: every label is missing")
    fractions = [label for label in counts if is_fraction(label)]
    if min(len(fractions), list(counts.values()).count(1)) > max(2, len(counts) / 2):
        raise DataError(
            f"{where}: the labels are numbers such as {listed(fractions, 2)}, most of which occur "
            "once. Acclimate is a classifier, so cut them into classes first"
        )
    return _announced(data)


def _with_roles(
    table: Table, schema: Schema, label: Any, stream: str, time: Sequence[str]
) -> Schema:
    if len(time) == 1 and not matching(time[0], table.names):
        time = re.split(r"\s*,\s*", time[0])
    if len(time) > 2:
        raise SettingError(f"{option('time')} names one column, or a date's and a time of day's")
    stream = table.find(stream, f"for the stream; name one with {option('stream')}")
    label = table.find("label" if label is None else as_text(label), FOR_THE_LABEL)
    time = [table.find(name, f"for {option('time')}") for name in time]
    if len({label, stream, *time}) < 2 + len(time):
        raise SettingError("the label, the stream and the time must be different columns")
    when = dict(zip(("time", "time_of_day"), time, strict=False))
    return structs.replace(schema, label=label, stream=stream, **when)


def _ignore(table: Table, roles: set[str], names: Iterable[str]) -> None:
    """They are simply not among the schema's columns, so a manifest needs no word on them."""
    for name in names:
        # Not `find` alone, which refuses a name that two columns share.
        for own in matching(name, table.names) or [table.find(name, "to ignore")]:
            if own in roles:
                raise SettingError(f"cannot ignore {quoted(own)}: it is the label, stream or time")
            table.left_out[own] = IGNORED


def _with_text(
    table: Table, schema: Schema, text: str, names: list[str]
) -> tuple[Schema, list[str]]:
    text = table.find(text, f"for {option('text')}")
    if text not in names or schema.window:
        raise SettingError(
            f"{option('text')} names a column that has no other role and is not ignored, "
            "and does not go with --window"
        )
    return structs.replace(schema, text=text), [name for name in names if name != text]


def _with_kind(table: Table, schema: Schema, names: list[str]) -> Schema:
    """The samples are `x`, or else the cells of one column, or else the rows."""
    known, x, column = modalities(), table.x, None
    if x is not None:
        kind = next((k for k in known if 0 not in x.shape[1:] and known[k].holds_array(x)), "")
        if not kind:
            forms = "; ".join(filter(None, (each.array_form for each in known.values())))
            raise DataError(f"{table.source}: x is {x.dtype} of shape {x.shape}. {forms}")
    elif (found := sample_column(table, names)) and not _only_names(table, *found, names):
        column, kind = found
    else:
        return structs.replace(schema, kind=next(k for k in known if known[k].holds_rows(schema)))
    if schema.window:
        raise SettingError(f"--window cuts a log of rows, but {table.source} holds whole {kind}s")
    if schema.text:
        raise SettingError(
            f"{option('text')} goes with a table's own columns, but {table.source} holds whole "
            f"{kind}s; leave those out with {option('ignore')}"
        )
    elsewhere = f"the samples are in {quoted('x' if column is None else column)}"
    table.left_out |= {name: elsewhere for name in names if name != column}
    return structs.replace(schema, kind=kind, source_column=column)


def _only_names(table: Table, column: str, kind: str, names: list[str]) -> bool:
    """Whether a column merely names the files, no longer there, that many features came from."""
    [cell] = table.head(column, 1)
    if len(names) <= MANY_FEATURES or not (isinstance(cell, str) and modalities()[kind].suffixes):
        return False
    return not (table.folder / as_text(cell).replace("\\", "/")).exists()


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
    if schema.text and own.text != schema.text:
        raise DataError(f"{data.source} was not read with the model's {option('text')}")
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
