"""How soon the health monitor names a faulty column, and how often it alerts on a sound stream.

    python benchmarks/accuracy/health.py SUITE [--inner]

SUITE is a folder of tables (.parquet) and of windows or vectors (.npz), as docs/health.md says.
"""

import argparse
import time
from collections import Counter, defaultdict
from itertools import chain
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
HEADINGS = [*FAULTS, "All columns", "Wrong column"]


def folds(names, inner):
    """Training and held-out streams. Inner folds split each training fold again."""
    count = len(names) if len(names) < 5 else 3
    for k in range(count):
        held_out = names[k::count]
        training = [name for name in names if name not in held_out]
        yield from folds(training, False) if inner else [(training, held_out)]


def with_fault(columns, features, streams, fault):
    """The fault in every feature at once, from each stream's middle on."""
    faulty = {name: values.copy() for name, values in columns.items()}
    for name in features:
        if fault == "Frozen" or faulty[name].dtype.kind == "f":
            for rows in streams:
                later = rows[len(rows) // 2 :]
                faulty[name][later] = FAULTS[fault](faulty[name][later])
                if fault == "Frozen" and faulty[name].ndim == 3:
                    faulty[name][later] = faulty[name][later][..., :1]
    return faulty


def histories(monitor, x, streams):
    """Each stream's state after each of its samples."""
    longest = max(map(len, streams))
    padded = torch.from_numpy(x[np.stack([np.resize(rows, longest) for rows in streams], 1)])
    states, ones = [torch.zeros(len(streams), monitor.state_size)], torch.ones(len(streams), 1)
    for samples in padded:
        states.append(monitor(states[-1], samples, ones, 0 * ones, ones))
    states = torch.stack(states[1:], 1).numpy()
    return [own[: len(rows)] for own, rows in zip(states, streams, strict=True)]


def alerts(config, states):
    """For each kind of alert, the columns that had one in any of these states."""
    kinds = find_alerts(config, Statistics.of(states, len(config.distance)))
    return {kind: raised.any(0) for kind, raised in kinds.items()}


def named(config, sound, faulty):
    """Whether each column is named when it alone is faulty, and whether a sound one is too.

    A column's statistics depend on no other, so its faulty ones are put among the sound. A fault
    that changes no value, as in a column of zeros or of gaps, is left out.
    """
    count = len(config.distance)
    anyway = np.any(list(alerts(config, sound).values()), axis=0)
    for k in np.flatnonzero((sound[:, :count] != faulty[:, :count]).any(0)):
        states = sound.copy()
        states[:, k : 4 * count : count] = faulty[:, k : 4 * count : count]
        raised = np.any(list(alerts(config, states).values()), axis=0)
        yield raised[k], np.delete(raised & ~anyway, k).any()


def load(path):
    if path.suffix == ".npz":
        return dict(np.load(path))
    frame = pd.read_parquet(path)
    numbers = frame.select_dtypes("number").columns.difference(["time", "label", "stream"])
    return {
        c: frame[c].to_numpy(*((float, False, np.nan) if c in numbers else (object, False, None)))
        for c in frame
    }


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
    found, kinds, seconds = defaultdict(list), [], []
    for training, held_out in folds(sorted(by_stream), inner):
        preprocessor = fit_preprocessor(data.take(np.isin(data.streams, training)))
        x = prepare_all(preprocessor, data)
        samples = Samples(x, np.zeros(len(x), int), {name: by_stream[name] for name in training})
        start = time.process_time()
        monitor, config = fit_monitor(samples, preprocessor, 0)
        seconds.append(time.process_time() - start)
        streams = [by_stream[name] for name in held_out]
        sound = histories(monitor, x, streams)
        kinds += [{k for k, raised in alerts(config, own).items() if raised.any()} for own in sound]
        for fault in FAULTS:
            changed = histories(monitor, prepare_all(preprocessor, faulty[fault]), streams)
            for before, after in zip(sound, changed, strict=True):
                span = slice(len(before) // 2, len(before) // 2 + WITHIN)
                noticed = any(map(np.any, alerts(config, after[span]).values()))
                alone = named(config, before[span], after[span])
                for right, wrong in alone if config.columns else [(noticed, False)]:
                    found[fault].append(right)
                    found["Wrong column"].append(wrong)
                if fault != "Frozen":
                    found["All columns"].append(noticed)
    return [100 * np.mean(found[name]) for name in HEADINGS], kinds, max(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path)
    parser.add_argument("--inner", action="store_true", help="score within the training folds")
    arguments = parser.parse_args()

    def row(name, rates, kinds, seconds):
        figures = " | ".join(f"{rate:.0f}" for rate in rates)
        counts = Counter(kind for each in kinds for kind in each)
        which = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
        alerted = f"{sum(map(bool, kinds))} of {len(kinds)}" + (f" ({which})" if which else "")
        print(f"| {name} | {figures} | {alerted} | {seconds:.2f} |", flush=True)

    print(f"| Set | {' | '.join(HEADINGS)} | Sound streams with an alert | Seconds to fit |")
    print("|---" * (len(HEADINGS) + 3) + "|")
    results = []
    for path in sorted([*arguments.suite.glob("*.parquet"), *arguments.suite.glob("*.npz")]):
        results.append(measure(path, arguments.inner))
        row(f"`{path.stem}`", *results[-1])
    rates, kinds, seconds = zip(*results, strict=True)
    row("All", np.mean(rates, axis=0), list(chain(*kinds)), max(seconds))


if __name__ == "__main__":
    main()
