"""Arguments and options that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option


def _html_file(path: Path | None) -> Path | None:
    """Keeps a slip of the hand from writing a report over the data."""
    if path and path.suffix.lower() not in {".html", ".htm"}:
        raise BadParameter(f"it needs a file name that ends in .html, not {path}")
    return path


Data = Annotated[
    Path, Argument(metavar="DATA", help="A table, a folder of images or sounds, or an .npz file.")
]
ModelFolder = Annotated[Path, Argument(metavar="MODEL", help="A folder written by `fit`.")]

Label = Annotated[str | None, Option(metavar="NAME", help="The column that holds the class.")]
Stream = Annotated[
    str | None, Option(metavar="NAME", help="The column that names the user, device or site.")
]
Time = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="The column that orders a stream's rows in time. Repeat it for a date and a clock.",
    ),
]
Window = Annotated[
    int | None, Option(metavar="ROWS", min=2, help="Cut a sensor log into windows of this length.")
]
Ignore = Annotated[
    list[str] | None, Option(metavar="NAME", help="A column to leave out. Repeat it for more.")
]
Gap = Annotated[
    float | None, Option(metavar="STEP", help="No window crosses a longer step in time than this.")
]
Missing = Annotated[
    list[str] | None,
    Option(
        metavar="TEXT",
        help="A text that means a missing value, in place of NA, N/A, #N/A, NaN and null. "
        "Repeat it for more.",
    ),
]
Scores = Annotated[
    str | None,
    Option(metavar="PREFIX", help="Columns PREFIX+LABEL hold your own model's probabilities."),
]
Text = Annotated[
    str | None, Option(metavar="NAME", help="A column of free text, to use beside the others.")
]
TimeFormat = Annotated[
    str | None, Option(metavar="F", help="How times are written, such as '%d/%m/%Y %H:%M'.")
]
Decimal = Annotated[str | None, Option(metavar="C", help="The decimal mark: '.' or ','.")]
Encoding = Annotated[
    str | None, Option(metavar="E", help="A text file's encoding, such as cp1252 or utf-16.")
]

# By their keywords in `read`. Those of the first group are also `read_for`'s.
FILE_OPTIONS: dict[str, Any] = {"time_format": TimeFormat, "decimal": Decimal, "encoding": Encoding}
DATA_OPTIONS = {"label": Label, "stream": Stream, "time": Time, "window": Window, "ignore": Ignore}
DATA_OPTIONS |= {"gap": Gap, "missing": Missing, "scores": Scores, "text": Text} | FILE_OPTIONS

Command = Callable[..., None]


def reading(group: dict[str, Any]) -> Callable[[Command], Command]:
    """Typer has no groups. This offers one in the place of the parameter `reading`, a dict."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            command(reading={name: given.pop(name) for name in group}, **given)

        kind = Parameter.KEYWORD_ONLY
        added = [Parameter(name, kind, default=None, annotation=group[name]) for name in group]
        own = [each.replace(kind=kind) for each in signature(command).parameters.values()]
        at = [each.name for each in own].index("reading")
        own[at : at + 1] = added
        run.__signature__ = signature(command).replace(parameters=own)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in own}
        return run

    return decorate


Json = Annotated[bool, Option("--json", help="Print one JSON object; the rest goes to stderr.")]
Report = Annotated[
    Path | None,
    Option(
        metavar="FILE.html", callback=_html_file, help="Also write a self-contained HTML report."
    ),
]

Seed = Annotated[int, Option(metavar="N", min=0, help="The same seed gives the same result.")]
Augment = Annotated[
    bool,
    Option(
        "--augment/--no-augment",
        help="Train on distorted copies of the streams. The paper preset never does.",
    ),
]
Backbone = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="A frozen Hugging Face encoder of images, sound or text, or none. "
        "[default: by the data]",
    ),
]
Device = Annotated[
    str | None, Option(metavar="D", help="Where to train. [default: cuda if present, else cpu]")
]
