"""`acclimate assess`."""

import json as json_module
import logging
import sys
from typing import Annotated, Any

from typer import Option

from acclimate.cli import options

log = logging.getLogger(__name__)


@options.reading(options.DATA_OPTIONS)
def assess(
    data: options.Data,
    reading: dict[str, Any],
    json: options.Json = False,
    report: options.Report = None,
    seed: options.Seed = 0,
    steps: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Steps of each network. [default: by the data's size]"),
    ] = None,
    augment: options.Augment = True,
    backbone: options.Backbone = None,
    device: options.Device = None,
) -> None:
    """Say whether adapting helps on this data, by cross-validating over its streams."""
    from acclimate.cli.reading import read_and_warn
    from acclimate.training.distributed import is_main, joined

    with joined():
        dataset = read_and_warn(data, reading)

        from acclimate.training import assess as fitting

        result = fitting.assess(
            dataset, seed=seed, steps=steps, augment=augment, backbone=backbone, device=device
        )
    if not is_main():
        return
    print(result, file=sys.stderr if json else sys.stdout)
    if json:
        print(json_module.dumps(result.to_dict()))
    if report:
        result.to_html(report)
        log.info("Wrote %s", report)
