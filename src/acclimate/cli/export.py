"""`acclimate export`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from acclimate.cli.options import ModelFolder


def export(
    model: ModelFolder,
    out: Annotated[
        Path, Option(metavar="FILE.onnx", help="The file to write, and FILE.onnx.json.")
    ],
) -> None:
    """Write one ONNX file that runs without Acclimate, checked against the model."""
    from acclimate.model import load
    from acclimate.runtime.export import export, metadata_file

    export(load(model), out)
    logging.getLogger(__name__).info(
        "Wrote %s, which gives the model's answers, and its metadata, %s.", out, metadata_file(out)
    )
