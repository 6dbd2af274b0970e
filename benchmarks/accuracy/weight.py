"""What the uncertainty weight is worth: the default model with one thing changed at a time.

    python benchmarks/accuracy/weight.py femnist --out runs

One seed, scored on validation data. Junk is noise, blank frames and other streams' samples in
equal parts, and only the good samples are scored. Run it again to resume.
"""

import argparse
import logging
from dataclasses import replace

from acclimate import bench
from acclimate.nn import FastNetworks
from acclimate.training.network import StreamNetwork


class Default(bench.Rival):
    """The default"""

    method = "uncertainty"
    passes = FastNetworks.passes
    learns_initial_context = True
    includes_current = False
    trains_with_outliers = True

    def __init__(self, run):
        super().__init__()
        mix = run.recipe.episodes
        self.batches = mix if self.trains_with_outliers else replace(mix, outliers=0)
        networks = FastNetworks(run.body(), run.classes)
        networks.passes = self.passes
        for name, weight in networks.named_parameters():
            if name.endswith("initial_context"):
                weight.requires_grad_(self.learns_initial_context)
        self.network = StreamNetwork(networks, self.method, self.includes_current)

    def loss(self, episodes):
        return self.network.loss(episodes)

    def predict_episodes(self, x):
        return self.network.predict_episodes(x)


class Unweighted(Default):
    """u = 1"""

    method = "cumsum"


class NoOutliers(Default):
    """No outliers in training"""

    trains_with_outliers = False


class OnePass(Default):
    """T = 1"""

    passes = 1


class ManyPasses(Default):
    """T = 32"""

    passes = 32


class ZeroStart(Default):
    """c(0) = 0"""

    learns_initial_context = False


class Current(Default):
    """Answers from c(k)"""

    includes_current = True


VARIANTS = Default, Unweighted, NoOutliers, OnePass, ManyPasses, ZeroStart, Current


def row(variant, quarter, half):
    cells = [variant.__doc__, f"{half.control.average:.2f}"]
    for change in quarter.control.change, half.control.change:
        cells.append(f"{change.mean:+.2f} ± {change.standard_error:.2f}")
    kinds = "clean", "noise", "blank", "foreign"
    cells.append(" / ".join(f"{half.mean_weight[kind]:.2f}" for kind in kinds))
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dataset", choices=bench.BENCHMARKS)
    parser.add_argument("--out", required=True)
    parser.add_argument("--data")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--workers", type=int)
    options = vars(parser.parse_args())
    logging.basicConfig(format="%(message)s")
    logging.getLogger("acclimate").setLevel(logging.INFO)
    results = bench.run(
        options.pop("dataset"),
        methods=[bench.Method(variant.__name__, variant) for variant in VARIANTS],
        seeds=1,
        split="validation",
        scenarios="junk-quarter,junk-half",
        **options,
    )
    scores = {(result.method, result.scenario): result.score for result in results}
    print("| Variant | Clean | Quarter junk | Half junk | u: good / noise / blank / stranger |")
    print("|---|---|---|---|---|")
    for variant in VARIANTS:
        name = variant.__name__
        print(row(variant, scores[name, "junk-quarter"], scores[name, "junk-half"]))


if __name__ == "__main__":
    main()
