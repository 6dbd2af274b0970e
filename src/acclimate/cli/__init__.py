"""The `acclimate` command. Each command imports its work when it runs, to keep start-up short."""

import logging
import sys

import typer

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

app = typer.Typer(
    help="Classifiers that adapt to each user, device or site from unlabelled samples.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in demo, inspect, assess, fit, evaluate, predict, serve, export, bench:
    app.command()(command)
app.add_typer(streams, name="streams")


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
