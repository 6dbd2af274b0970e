"""How soon the health monitor names a faulty column, and how often it alerts on a sound stream.

    python benchmarks/accuracy/health.py SUITE [--inner]

SUITE is a folder of tables (.parquet) and of windows or vectors (.npz), as docs/health.md says.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import acclimate
from acclimate.data import read_for
from acclimate.evaluation import Samples
from acclimate.modalities import fit_preprocessor, prepare_all
from acclimate.model.health import Statistics, find_alerts
from acclimate.nn.health import fit_monitor

WITHIN = 50
FAULTS = {
    "Frozen": lambda values: values[[0] * len(values)],
    "Times 5": lambda values: values * 5,
    "Over 5": lambda values: values / 5,
}


def folds(names, inner):
    """Training and held-out streams. Inner folds split each training fold again."""
    count = len(names) if len(names) < 5 else 3
    for k in range(count):
        held_out = names[k::count]
        training = [name for name in names if name not in held_out]
        yield from folds(training, False) if inner else [(training, held_out)]


def with_fault(columns, features, streams, fault):
    """The fault in every feature from each stream's middle on. The monitor judges each column
    alone, so that is the same as trying one at a time."""
    faulty = {name: values.copy() for name, values in columns.items()}
    for name in features:
        if fault == "Frozen" or faulty[name].dtype.kind == "f":
            for rows in streams:
                later = rows[len(rows) // 2 :]
                faulty[name][later] = FAULTS[fault](faulty[name][later])
                if fault == "Frozen" and faulty[name].ndim == 3:
                    faulty[name][later] = faulty[name][later][..., :1]
    return faulty


def alerts(monitor, config, x, streams):
    """For each stream, whether each column had an alert after each sample."""
    longest = max(map(len, streams))
    padded = torch.from_numpy(x[np.stack([np.resize(rows, longest) for rows in streams], 1)])
    state, ones = torch.zeros(len(streams), monitor.state_size), torch.ones(len(streams), 1)
    raised = []
    for samples in padded:
        state = monitor(state, samples, ones, 0 * ones, ones)
        kinds = find_alerts(config, Statistics.of(config, state.numpy()))
        raised.append(np.any(list(kinds.values()), axis=0))
    raised = np.stack(raised, axis=1)
    return [each[: len(rows)] for each, rows in zip(raised, streams, strict=True)]


def load(path):
    if path.suffix == ".npz":
        return dict(np.load(path))
    frame = pd.read_parquet(path)
    numbers = frame.select_dtypes("number").columns.difference(["time", "label", "stream"])
    return {c: frame[c].to_numpy(float if c in numbers else object) for c in frame}


def measure(path, inner):
    columns = load(path)
    data = acclimate.read(columns, time="time" if "time" in columns else None)
    features = [name for name in columns if name not in ("stream", "label", "time")]
    by_stream = data.rows_by_stream()
    faulty = {
        fault: read_for(
            data.schema, with_fault(columns, features, by_stream.values(), fault), labelled=True
        )
        for fault in FAULTS
    }
    named, false_alerts, seconds = {fault: [] for fault in FAULTS}, [], []
    for training, held_out in folds(sorted(by_stream), inner):
        preprocessor = fit_preprocessor(data.take(np.isin(data.streams, training)))
        x = prepare_all(preprocessor, data)
        samples = Samples(x, np.zeros(len(x), int), {name: by_stream[name] for name in training})
        start = time.process_time()
        monitor, config = fit_monitor(samples, preprocessor, 0)
        seconds.append(time.process_time() - start)
        streams = [by_stream[name] for name in held_out]
        false_alerts += [each.any() for each in alerts(monitor, config, x, streams)]
        for fault in FAULTS:
            changed = prepare_all(preprocessor, faulty[fault])
            for rows, raised in zip(
                streams, alerts(monitor, config, changed, streams), strict=True
            ):
                span = slice(len(rows) // 2, len(rows) // 2 + WITHIN)
                before, after = (
                    monitor.signals(torch.from_numpy(each[rows[span]]))[0] for each in (x, changed)
                )
                # A fault that changes no value, as in a column of zeros or of gaps, is none.
                real = (before != after).any(0).numpy()[: raised.shape[1]]
                named[fault] += raised[span].any(0)[real].tolist()
    rates = [100 * np.mean(each) for each in named.values()]
    return rates, sum(false_alerts), len(false_alerts), max(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path)
    parser.add_argument("--inner", action="store_true", help="score within the training folds")
    arguments = parser.parse_args()

    def row(name, rates, alerted, streams, seconds):
        figures = " | ".join(f"{rate:.0f}" for rate in rates)
        print(f"| {name} | {figures} | {alerted} of {streams} | {seconds:.2f} |", flush=True)

    print(f"| Set | {' | '.join(FAULTS)} | Sound streams with an alert | Seconds to fit |")
    print("|---" * (len(FAULTS) + 3) + "|")
    results = []
    for path in sorted([*arguments.suite.glob("*.parquet"), *arguments.suite.glob("*.npz")]):
        results.append(measure(path, arguments.inner))
        row(f"`{path.stem}`", *results[-1])
    rates, alerted, streams, seconds = zip(*results, strict=True)
    row("All", np.mean(rates, axis=0), sum(alerted), sum(streams), max(seconds))


if __name__ == "__main__":
    main()
