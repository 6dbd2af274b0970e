"""How often `assess`'s rule says "helps" on a tiny table: with a planted shift, and with the same
rows under stream ids shuffled at random.

    python benchmarks/accuracy/verdicts.py [--trials 40]

It goes through `fit`, which applies the same rule and trains half as many rivals.
"""

import argparse
from collections import Counter

import numpy as np

import acclimate

STREAMS, ROWS, STEPS = 10, 30, 40


def table(rng, shuffled):
    stream = np.repeat(np.arange(STREAMS), ROWS)
    label = rng.integers(2, size=len(stream))
    x = rng.normal(0, 0.5, (len(stream), 2))
    x[:, 0] += 2 * label + rng.normal(0, 2, STREAMS)[stream]
    return {"x": x, "label": label, "stream": rng.permutation(stream) if shuffled else stream}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=40)
    trials = parser.parse_args().trials
    for name, shuffled, count in ("planted", False, trials // 4), ("shuffled", True, trials):
        verdicts = Counter()
        for seed in range(count):
            model = acclimate.fit(
                table(np.random.default_rng(seed), shuffled), seed=seed, steps=STEPS
            )
            verdicts[model.manifest.training["choice"]["verdict"]] += 1
        print(f"{name}: {dict(verdicts)} of {count}", flush=True)


if __name__ == "__main__":
    main()
