"""Adaptive against static on held-out streams of two real data sets, each in its own order.

    python benchmarks/held_out.py hapt hapt.parquet
    python benchmarks/held_out.py gas gas.csv.gz

Every model is what `acclimate.fit` gives by default for its method. docs/benchmarks.md describes
the files.
"""

import argparse
from collections import defaultdict

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import acclimate
from acclimate.data import fit_preprocessor, prepare_all
from acclimate.evaluation import paired_gain, worst_tenth

OPTIONS = {
    "hapt": {"label": "activity", "stream": "subject", "time": "seconds", "window": 128},
    "gas": {"label": "gas", "stream": "batch"},
}
FOLDS = {
    "hapt": [[f"{n:02}" for n in range(1, 31) if n % 3 == k] for k in range(3)],
    "gas": [[f"batch{n}" for n in pair] for pair in [(1, 2), (3, 4), (5, 6), (8, 9)]],
}
PEERS = {
    "logistic": lambda seed: LogisticRegression(max_iter=2000),
    "boosting": lambda seed: HistGradientBoostingClassifier(random_state=seed),
}


def accuracies(method, training, held_out, seed):
    if method in PEERS:
        scaling = fit_preprocessor(training)
        peer = PEERS[method](seed).fit(prepare_all(scaling, training), training.labels)
        right = peer.predict(prepare_all(scaling, held_out)) == held_out.labels
        return {name: 100 * right[rows].mean() for name, rows in held_out.rows_by_stream().items()}
    model = acclimate.fit(training, method=method, seed=seed)
    if method == "auto":
        print(f"auto chose {model.manifest.method}")
    return (
        acclimate.evaluate(model, held_out, scenarios="recorded").scenarios["recorded"].per_stream
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=OPTIONS)
    parser.add_argument("file")
    parser.add_argument("--methods", default="uncertainty", help="also auto, logistic, boosting")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    data = acclimate.read(arguments.file, **OPTIONS[arguments.name])
    results = defaultdict(dict)
    for fold in FOLDS[arguments.name]:
        held = np.isin(data.streams, fold)
        for method in ["static", *arguments.methods.split(",")]:
            results[method] |= accuracies(method, data.take(~held), data.take(held), arguments.seed)

    print("| Method | Average | Worst tenth | Gain over static (95% interval) | Standard error |")
    print("|---|---|---|---|---|")
    for method, per_stream in results.items():
        values, gain = list(per_stream.values()), paired_gain(per_stream, results["static"])
        cells = f"{np.mean(values):.2f} | {worst_tenth(values):.2f} | {gain}"
        print(f"| {method} | {cells} | {gain.standard_error:.2f} |")


if __name__ == "__main__":
    main()
