"""`acclimate bench`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from acclimate.cli import options


def bench(
    dataset: Annotated[Literal["rotated-mnist", "femnist"], Argument()],
    out: Annotated[
        Path, Option(metavar="DIR", help="For the models, results.json and report.html.")
    ],
    data: Annotated[
        Path | None, Option(metavar="DIR", help="The data set's files. [default: download them]")
    ] = None,
    methods: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="From erm, uw, drnn, dann, mmd, bn-adapt, ttt, tent, t3a, arm-bn, arm, "
            "arm-online, icrm, section3, static, cumsum and uncertainty. [default: all]",
        ),
    ] = None,
    preset: Annotated[
        Literal["fast", "paper"], Option(help="paper has the paper's networks and training.")
    ] = "fast",
    seeds: Annotated[int, Option(metavar="N", min=1, help="Run seeds 0 to N - 1.")] = 3,
    steps: Annotated[
        int | None, Option(metavar="N", min=1, help="Of each training. [default: the preset's]")
    ] = None,
    augment: options.Augment = True,
    filters: Annotated[
        int | None, Option(metavar="N", help="Narrow the paper preset from 128 filters.")
    ] = None,
    learning_rate: Annotated[
        float | None, Option(metavar="RATE", help="Adam's; Muon's follows. [default: the preset's]")
    ] = None,
    tune: Annotated[
        bool, Option("--tune", help="Choose each learning rate from three, in short runs.")
    ] = False,
    split: Annotated[Literal["validation", "test"], Option(help="What to score on.")] = "test",
    scenarios: Annotated[
        str, Option(metavar="A,B", help="Any of evaluate's. More can be added without training.")
    ] = "clean,cycle,always",
    shuffles: Annotated[
        int | None, Option(metavar="N", help="Orders to average over. [default: by the size]")
    ] = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="One-thread processes. [default: all cores or GPUs]")
    ] = None,
) -> None:
    """Run the paper's experiments. Run it again to resume, or to add methods or scenarios."""
    from acclimate.bench import run
    from acclimate.bench.results import as_text

    results = run(
        dataset,
        out,
        data=data,
        methods=methods,
        preset=preset,
        seeds=seeds,
        steps=steps,
        augment=augment,
        filters=filters,
        learning_rate=learning_rate,
        tune=tune,
        split=split,
        scenarios=scenarios,
        shuffles=shuffles,
        workers=workers,
    )
    print(as_text(results))
    print(f"\nWrote {out / 'results.json'} and {out / 'report.html'}.")
