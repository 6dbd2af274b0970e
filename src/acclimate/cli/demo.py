"""`acclimate demo`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

log = logging.getLogger(__name__)


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the results.")] = Path("demo"),
) -> None:
    """Train on tilted handwritten digits and show adapting and corrections. Needs no network."""
    log.info("Training the default model and a static twin on tilted digits: about a minute.")
    from acclimate.demo import corrections, run

    print(run(out), corrections(out), sep="\n\n")
    print(f"\nOpen {out / 'report.html'}. The models and data are beside it, so you can try:")
    print(f"  acclimate predict {out / 'adaptive'} {out / 'new.npz'} --out answers.csv")
