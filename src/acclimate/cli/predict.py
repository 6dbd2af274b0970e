"""`acclimate predict`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from acclimate.cli.options import Data, Expire, ModelFolder


def predict(
    model: ModelFolder,
    data: Data,
    out: Annotated[Path, Option(metavar="FILE", help="A .csv, .tsv or .parquet file to write.")],
    state: Annotated[
        str | None,
        Option(
            metavar="STORE",
            help="Continue the streams in this SQLite file or redis:// URL, and leave them there.",
        ),
    ] = None,
    job: Annotated[
        str,
        Option(
            metavar="NAME",
            help="With --state, the same DATA counts once however often it is run. "
            "Under a new name it counts again.",
        ),
    ] = "",
    expire: Expire = None,
    threads: Annotated[
        int | None,
        Option(metavar="N", min=1, help="To share the streams. [default: one a core, up to 8]"),
    ] = None,
) -> None:
    """Classify unlabelled samples, adapting to each stream. Exits with 1 if any is unusable."""
    from acclimate.model import load
    from acclimate.runtime.job import predict_file

    if predict_file(load(model), data, out, state, job, expire, threads):
        raise Exit(1)
