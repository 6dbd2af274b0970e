"""`acclimate streams`."""

import json
import logging
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from acclimate.errors import SettingError

if TYPE_CHECKING:
    from acclimate.runtime.stores import Store

streams = Typer(
    help="List, show or delete the streams in a store.", no_args_is_help=True, rich_markup_mode=None
)

State = Annotated[str, Option(metavar="STORE", help="A SQLite file or a redis:// URL.")]
Id = Annotated[str, Argument(metavar="ID", help="A stream. Put -- before one that starts with -.")]


@streams.command("list")
def list_(state: State) -> None:
    """Print one id a line. One with a control character or a leading quote prints as JSON."""
    with _opened(state) as store:
        for stream in store.streams():
            print(stream if stream.isprintable() and stream[0] != '"' else json.dumps(stream))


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

    with _opened(state) as store:
        held = store.delete(stream_id(stream))
    logging.getLogger(__name__).info("Deleted %r." if held else "Nothing was held on %r.", stream)


def _opened(state: str) -> "closing[Store]":
    from acclimate.runtime.stores import open_store

    return closing(open_store(state, create=False))
