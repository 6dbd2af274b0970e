"""`acclimate inspect`."""

import typer

from acclimate.cli import options


def inspect(
    data: options.Data,
    label: options.Label = None,
    stream: options.Stream = None,
    time: options.Time = None,
    window: options.Window = None,
    ignore: options.Ignore = None,
) -> None:
    """Show how DATA is understood, and warn of what will matter."""
    from acclimate.data import read
    from acclimate.data.summary import summary

    dataset = read(data, label=label, stream=stream, time=time, window=window, ignore=ignore)
    typer.echo(summary(dataset))
