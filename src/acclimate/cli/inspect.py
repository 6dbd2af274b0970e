"""`acclimate inspect`."""

from typing import Any

import typer

from acclimate.cli import options


@options.reading(options.DATA_OPTIONS)
def inspect(
    data: options.Data,
    reading: dict[str, Any],
) -> None:
    """Show how DATA is understood, and warn of what will matter."""
    from acclimate.data import read
    from acclimate.modalities.summary import summary

    dataset = read(data, **reading)
    typer.echo(summary(dataset))
