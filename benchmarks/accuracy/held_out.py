"""Adaptive against static on held-out streams of two real data sets, each in its own order.

    python benchmarks/accuracy/held_out.py hapt hapt.parquet
    python benchmarks/accuracy/held_out.py gas gas.csv.gz

Every model is what `acclimate.fit` gives by default for its method. docs/benchmarks.md describes
the files.
"""

import argparse
from itertools import product

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import acclimate
from acclimate.bench.results import spread
from acclimate.evaluation import paired_gain, worst_tenth
from acclimate.modalities import fit_preprocessor, prepare_all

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


def scores(method, training, held_out, seed):
    """Each stream's accuracy, and its log loss."""
    if method not in PEERS:
        model = acclimate.fit(training, method=method, seed=seed)
        score = acclimate.evaluate(model, held_out, scenarios="recorded").scenarios["recorded"]
        return score.per_stream, score.per_stream_log_loss
    scaling = fit_preprocessor(training)
    peer = PEERS[method](seed).fit(prepare_all(scaling, training), training.labels)
    answers = peer.predict_proba(prepare_all(scaling, held_out))
    truth = np.asarray(held_out.labels)[:, None] == peer.classes_
    right = 100 * truth[np.arange(len(truth)), answers.argmax(1)]
    losses = -np.log((answers * truth).sum(1).clip(1e-4))
    streams = held_out.rows_by_stream().items()
    return [{name: each[rows].mean() for name, rows in streams} for each in (right, losses)]


def cells(seeds, twins):
    """Means and standard errors over seeds, then the interval of the gain averaged over seeds."""
    values = [list(per_stream.values()) for per_stream in seeds]
    gains = [paired_gain(ours, twin).mean for ours, twin in zip(seeds, twins, strict=True)]
    yield spread([np.mean(each) for each in values])
    yield spread([worst_tenth(each) for each in values])
    yield spread(gains, "+")
    yield "{:+.2f} to {:+.2f}".format(*paired_gain(averaged(seeds), averaged(twins)).interval)


def averaged(seeds):
    return {stream: np.mean([each[stream] for each in seeds]) for stream in seeds[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=OPTIONS)
    parser.add_argument("file")
    parser.add_argument("--methods", default="auto", help="also uncertainty, logistic, boosting")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    data = acclimate.read(arguments.file, **OPTIONS[arguments.name])
    methods = ["static", *arguments.methods.split(",")]
    results = {method: [{} for _ in range(arguments.seeds)] for method in methods}
    losses = {method: [] for method in methods}
    for seed, fold, method in product(range(arguments.seeds), FOLDS[arguments.name], methods):
        held = np.isin(data.streams, fold)
        accuracy, log_loss = scores(method, data.take(~held), data.take(held), seed)
        results[method][seed] |= accuracy
        losses[method] += log_loss.values()

    print("| Method | Average | Worst tenth | Gain | Its 95% interval over streams | Log loss |")
    print("|---|---|---|---|---|---|")
    for method, seeds in results.items():
        row = " | ".join(cells(seeds, results["static"]))
        print(f"| {method} | {row} | {np.mean(losses[method]):.3f} |")


if __name__ == "__main__":
    main()
