"""The `acclimate` command. Each command imports its work when it runs, to keep start-up short."""

import logging
import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from acclimate.errors import AcclimateError

app = typer.Typer(
    help="Classifiers that adapt to each user, device or site from unlabelled samples.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _root() -> None:
    pass


for _name in "demo inspect assess fit evaluate predict serve streams export bench".split():  # noqa: SIM905
    if find_spec(f"acclimate.cli.{_name}"):
        _command = getattr(import_module(f"acclimate.cli.{_name}"), _name)
        if isinstance(_command, typer.Typer):
            app.add_typer(_command, name=_name)
        else:
            app.command()(_command)


def main() -> None:
    messages = logging.getLogger("acclimate")
    messages.addHandler(logging.StreamHandler())
    messages.setLevel(logging.INFO)
    try:
        app(prog_name="acclimate")
    except (AcclimateError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
