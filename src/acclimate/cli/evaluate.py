"""`acclimate evaluate`."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from acclimate.cli import options

log = logging.getLogger(__name__)


@options.reading(options.FILE_OPTIONS)
def evaluate(
    model: options.ModelFolder,
    data: options.Data,
    reading: dict[str, Any],
    against: Annotated[
        Path | None, Option(metavar="MODEL", help="A rival, scored on the same samples and noise.")
    ] = None,
    scenarios: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="From clean, cycle, always, recorded, first, sorted, switch and mixed (the "
            "default set), long, junk-quarter and junk-half; or all.",
        ),
    ] = None,
    shuffles: Annotated[
        int | None, Option(metavar="N", help="Orders to average over. Default: by the data's size.")
    ] = None,
    noise: Annotated[
        float, Option(metavar="FRACTION", help="The share of a noisy sample's pixels or values.")
    ] = 0.1,
    labelled: Annotated[
        float, Option(metavar="SHARE", help="Show this share of labels, each after its own answer.")
    ] = 0.0,
    seed: Annotated[int, Option(metavar="N", help="Decides the orders, noise and labels.")] = 0,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Score a model on labelled streams, in easy and hard scenarios."""
    import msgspec

    from acclimate import evaluation

    result = evaluation.evaluate(
        model,
        data,
        against=against,
        scenarios=scenarios,
        shuffles=shuffles,
        noise=noise,
        labelled=labelled,
        seed=seed,
        **reading,
    )
    print(msgspec.json.encode(result).decode() if json else result)
    if report:
        result.to_html(report)
        log.info("Wrote %s", report)
