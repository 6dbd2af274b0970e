"""`acclimate streams`."""

import json
import logging
from contextlib import closing
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option, Typer

from acclimate.cli.options import ModelFolder
from acclimate.errors import SettingError

if TYPE_CHECKING:
    from acclimate.runtime.stores import Store

log = logging.getLogger(__name__)

streams = Typer(
    help="Look at, delete or back up the streams in a store.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def _seconds(text: str) -> float:
    try:
        return inf if text == "never" else float(text)
    except ValueError:
        raise BadParameter(f"it needs a number of seconds or never, not {text!r}") from None


Expire = Annotated[
    float | None,
    Option(
        metavar="SECONDS",
        parser=_seconds,
        help="Forget a stream after this long without a sample. It stays set until --expire never.",
    ),
]
State = Annotated[str, Option(metavar="STORE", help="A SQLite file or a redis:// URL.")]
SqliteState = Annotated[str, Option(metavar="STORE", help="A SQLite file.")]
Id = Annotated[str, Argument(metavar="ID", help="A stream. Put -- before one that starts with -.")]
Backup = Annotated[Path, Argument(metavar="FILE", help="The backup.")]


@streams.command("list")
def list_(state: State) -> None:
    """Print one id a line. One with a control character or a leading quote prints as JSON."""
    with _opened(state) as store:
        for stream in store.streams():
            print(_shown(stream))


@streams.command()
def show(stream: Id, state: State) -> None:
    """Print what is held on a stream, as JSON."""
    import msgspec

    from acclimate.runtime.batch import stream_id
    from acclimate.runtime.records import holdings

    with _opened(state) as store:
        held = holdings(store, stream_id(stream))
    if held is None:
        raise SettingError(f"{store.place} holds no stream {stream!r}")
    print(msgspec.json.format(msgspec.json.encode(held)).decode())


@streams.command()
def delete(stream: Id, state: State) -> None:
    """Remove all that is held on a stream, for every model."""
    from acclimate.runtime.batch import stream_id
    from acclimate.runtime.records import forget

    with _opened(state) as store:
        held = forget(store, stream_id(stream))
    log.info("Deleted %r." if held else "Nothing was held on %r.", stream)


@streams.command()
def health(model: ModelFolder, state: State) -> None:
    """Print each stream's confidence, accuracy on its labels, and alerts, the worst first."""
    from acclimate.model import load
    from acclimate.model.health import worst_first
    from acclimate.runtime.records import healths

    with _opened(state) as store:
        found = healths(store, load(model), store.streams())
    if not found:
        raise SettingError(f"{store.place} holds no stream of the model {model}")
    rows = [("stream", "confidence", "accuracy", "labels", "alerts")]
    for stream, each in sorted(found.items(), key=lambda pair: (worst_first(pair[1]), pair[0])):
        confidence, accuracy = (
            "-" if s is None else f"{s:.1%}" for s in (each.confidence, each.accuracy)
        )
        alerts = "; ".join(alert.message for alert in each.alerts)
        rows.append((_shown(stream), confidence, accuracy, str(each.labelled), alerts))
    width = min(40, max(len(row[0]) for row in rows))
    for row in rows:
        print("{:{width}}  {:>10}  {:>8}  {:>6}  {}".format(*row, width=width).rstrip())


@streams.command()
def backup(file: Backup, state: SqliteState) -> None:
    """Copy the store to FILE. It may be in use, or left by a crash."""
    from acclimate.runtime.stores.backup import backup

    backup(state, file)
    log.info("Wrote %s. It keeps any stream that is deleted later, so expire it in time.", file)


@streams.command()
def restore(file: Backup, state: SqliteState) -> None:
    """Replace all that the store holds with a backup. It may be in use, or damaged."""
    from acclimate.runtime.stores.backup import restore

    restore(state, file)
    log.info(
        "Restored %s from %s. Samples and labels since the backup are gone. Streams deleted since "
        "the backup have returned; delete them again.",
        *(state, file),
    )


def _shown(stream: str) -> str:
    return stream if stream.isprintable() and stream[0] != '"' else json.dumps(stream)


def _opened(state: str) -> "closing[Store]":
    from acclimate.runtime.stores import open_store

    return closing(open_store(state, create=False))
