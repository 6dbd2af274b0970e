"""`acclimate predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from acclimate.cli import options
from acclimate.cli.streams import Expire


@options.reading(options.FILE_OPTIONS)
def predict(
    model: options.ModelFolder,
    data: options.Data,
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .tsv or .parquet file to write.")],
    *,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column p_LABEL for each class.")
    ] = False,
    learn: Annotated[
        bool, Option("--learn", help="Learn the labels that DATA has, each after its own answer.")
    ] = False,
    state: Annotated[
        str | None,
        Option(
            metavar="STORE",
            help="Continue the streams in this SQLite file or redis:// URL, and leave them there.",
        ),
    ] = None,
    job: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="With --state, DATA counts once, however often it is run or rows are added. "
            "Under a new name it counts again.",
        ),
    ] = None,
    expire: Expire = None,
    threads: Annotated[
        int | None,
        Option(metavar="N", min=1, help="For the streams or a backbone. [default: one a core]"),
    ] = None,
    reading: dict[str, Any],
) -> None:
    """Classify samples, adapting to each stream. Exits with 1 if any is unusable."""
    from acclimate.model import load
    from acclimate.runtime.job import predict_file

    asked = {"probabilities": probabilities, "learn": learn, **reading}
    if predict_file(load(model), data, out, state, job, expire, threads, **asked):
        raise Exit(1)
