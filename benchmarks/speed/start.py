"""How soon the command answers."""

from benchmarks.measuring import command
from benchmarks.reporting import Target, print_targets
from benchmarks.speed.workspace import FEW


def measure(space):
    helping = min(command("--help") for _ in range(space.repeats(5)))
    targets = [Target("Seconds for `--help`", helping.seconds, 0.3, at_most=True)]
    for kind in space.kinds:
        name = f"Seconds for `predict` on {FEW.samples} samples: {kind.name}, {kind.formats[0]}"
        targets.append(Target(name, space.start_up(kind), 1, at_most=True))
    print_targets(targets)
    return targets
