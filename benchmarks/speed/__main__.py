"""Measure every interface on synthetic inputs, and hold the figures against their targets.

    python -m benchmarks.speed [MODEL] [--only NAMES] [--method NAME] [--quick] [--dir FOLDER]

MODEL is a saved model of 28 x 28 grey images; without one, a briefly trained model stands in.
Prints Markdown. Needs Linux, benchmarks/requirements.txt and 1 GB of disk.
"""

import argparse
import os
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import acclimate
from benchmarks.reporting import print_targets
from benchmarks.speed import latency, scale, start, throughput, training
from benchmarks.speed.inputs import DIGITS, KINDS
from benchmarks.speed.workspace import Workspace

# Each is a module whose `measure` prints tables and returns targets.
SECTIONS = {
    "start": start,
    "latency": latency,
    "throughput": throughput,
    "training": training,
    "scale": scale,
}


def main():
    all_operations = list(scale.plan(DIGITS))
    parser = _parser([*SECTIONS, *KINDS, *all_operations])
    options = parser.parse_args()

    def chosen(names):
        return [name for name in names if name in options.only] or list(names)

    if set(options.only) & set(all_operations):
        options.only.append("scale")
    kinds = dict(KINDS)
    if options.model:
        model = acclimate.load(options.model)
        if model.preprocessor.shape != (1, 28, 28):
            parser.error(f"MODEL must take 28 x 28 grey images, not {model.preprocessor.shape}")
        kinds[DIGITS.name] = replace(DIGITS, stream_column=model.schema.stream)
    kinds = [kinds[name] for name in chosen(kinds)]

    inputs = "; ".join(f"`{kind.name}` has {kind.description}" for kind in kinds)
    print(f"On {len(os.sched_getaffinity(0))} cores. Of the inputs, {inputs}.\n")
    if options.quick:
        print("This is a smoke test on tiny inputs: its figures mean nothing.\n")
    targets = []
    with TemporaryDirectory(prefix="speed-", dir=options.dir) as folder:
        choices = options.model, options.method, options.quick
        space = Workspace(Path(folder), kinds, chosen(all_operations), *choices)
        for name in chosen(SECTIONS):
            section, began = SECTIONS[name], perf_counter()
            print(f"### {name.capitalize()}\n\n{section.__doc__}\n", flush=True)
            targets += section.measure(space)
            print(f"[{name} took {perf_counter() - began:.0f} s]", file=sys.stderr)
    print("### Targets\n")
    print_targets(targets)


def _parser(known):
    def names(text):
        if unknown := [name for name in text.split(",") if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is none of {', '.join(known)}")
        return text.split(",")

    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", type=Path, nargs="?")
    parser.add_argument(
        "--only",
        type=names,
        default=[],
        metavar="A,B",
        help=f"sections, kinds of input, or operations of scale: {', '.join(known)}",
    )
    parser.add_argument("--method", default="auto", help="of the models that it fits")
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    parser.add_argument("--dir", help="where the inputs and stores go; a real disk, not tmpfs")
    return parser


if __name__ == "__main__":
    main()
