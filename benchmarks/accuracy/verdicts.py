"""How often `assess` says "helps" of small tables: whose streams do not differ, and whose do.

    python benchmarks/accuracy/verdicts.py RESULTS.jsonl [--tables 200]

It goes on from the tables that RESULTS.jsonl already has. The single networks, trees and linear
model play no part in the verdict, so they are left out.
"""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

import acclimate
from acclimate.training.assess import CrossValidation
from acclimate.training.config import TrainConfig
from acclimate.training.prepared import PreparedData

SHIFTS, SHIFTED_SHARE = (0.5, 1.5), 0.05  # in units of the noise; tables of each, to one without


def table(seed, shift):
    """4 to 16 streams of 8 to 120 rows; 2 to 5 classes, even or not; 2 to 8 columns."""
    rng = np.random.default_rng([seed, round(10 * shift)])
    streams = rng.choice([4, 4, 5, 5, 6, 8, 16])
    classes, columns = rng.integers(2, 6), rng.integers(2, 9)
    sizes = rng.choice([15, 40, 80]) * rng.uniform(0.5, 1.5, streams)
    stream = np.arange(streams).repeat(sizes.round().astype(int))
    shares = rng.choice([1, 0.5, 0.15]) ** np.linspace(0, 1, classes)
    label = rng.choice(classes, len(stream), p=shares / shares.sum())
    means = rng.normal(size=(classes, columns)) * rng.uniform(1, 3) / np.sqrt(columns)
    shifts = shift * rng.normal(size=(streams, columns))
    x = means[label] + shifts[stream] + rng.normal(size=(len(stream), columns))
    return {"stream": stream, "label": label} | {f"x{k}": x[:, k] for k in range(columns)}


def trial(seed, shift):
    data = PreparedData(acclimate.read(table(seed, shift)))
    result = CrossValidation(data, TrainConfig(seed=seed), methods=()).run()
    found = {name: getattr(result, name) for name in ("verdict", "gain", "log_loss_gain")}
    return {"seed": seed, "shift": shift, "streams": len(data.streams), **found}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--tables", type=int, default=200)
    options = parser.parse_args()
    options.results.touch()
    done = list(map(json.loads, options.results.read_text().splitlines()))
    known = {(each["seed"], each["shift"]) for each in done}
    for seed in range(options.tables):
        for shift in (0, *SHIFTS) if seed < SHIFTED_SHARE * options.tables else (0,):
            if (seed, shift) not in known:
                done.append(trial(seed, shift))
                with options.results.open("a") as file:
                    print(json.dumps(done[-1]), file=file)

    by_shift = defaultdict(list)
    for each in done:
        by_shift[each["shift"]].append(each)
    print("| Shift | Tables | `helps` (95% interval) | `unclear` | `hurts` | Mean nats saved |")
    print("|---|---|---|---|---|---|")
    for shift, trials in by_shift.items():
        verdicts = Counter(each["verdict"] for each in trials)
        low, high = binomtest(verdicts["helps"], len(trials)).proportion_ci()
        saved = np.mean([each["log_loss_gain"] for each in trials])
        print(
            f"| {shift} | {len(trials)} | {verdicts['helps']} ({low:.1%} to {high:.1%}) "
            f"| {verdicts['unclear']} | {verdicts['hurts']} | {saved:+.3f} |"
        )


if __name__ == "__main__":
    main()
