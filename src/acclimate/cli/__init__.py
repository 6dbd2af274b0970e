"""The `acclimate` command. Each command imports its work when it runs, to keep start-up short."""

import logging
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import acclimate
from acclimate.cli.assess import assess
from acclimate.cli.bench import bench
from acclimate.cli.demo import demo
from acclimate.cli.evaluate import evaluate
from acclimate.cli.export import export
from acclimate.cli.fit import fit
from acclimate.cli.inspect import inspect
from acclimate.cli.predict import predict
from acclimate.cli.serve import serve
from acclimate.cli.streams import streams
from acclimate.errors import AcclimateError


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.BadParameter as error:  # Typer passes on Pydantic's name for the error
            error.message = error.message.removeprefix("Value error, ")
            raise


app = typer.Typer(
    cls=_Commands,
    help="Classifiers that adapt to each user, device or site from unlabelled samples.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in demo, inspect, assess, fit, evaluate, predict, serve, export, bench:
    app.command()(command)
app.add_typer(streams, name="streams")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"acclimate {acclimate.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    messages = logging.getLogger("acclimate")
    messages.addHandler(logging.StreamHandler())
    messages.setLevel(logging.INFO)
    try:
        app(prog_name="acclimate")
    except (AcclimateError, OSError) as error:
        _fail(str(error))
    except ModuleNotFoundError as error:  # a serving install has few of the dependencies
        _fail(f"this command needs the package {error.name!r}; install acclimate in full")


def _fail(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)
