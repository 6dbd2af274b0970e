"""The default `fit` and one answer against the hand-written rivals, on one real table.

python -m benchmarks.suite.speed FILE.parquet
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

import acclimate
from benchmarks.measuring import in_turns, seconds
from benchmarks.reporting import Target, print_targets
from benchmarks.suite.protocol import folds_of
from benchmarks.suite.rival import RECIPES, Rival, table_of

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("file", type=Path)
fold = folds_of(parser.parse_args().file)[0]
table, labels, streams = table_of(fold.columns), fold.labels, fold.streams


def cross_validate_and_refit():
    for recipe in RECIPES:
        for training, held_out in GroupKFold(3).split(table, groups=streams):
            rival = Rival(recipe, table.iloc[training], labels[training], streams[training])
            rival.predict(table.iloc[held_out], streams[held_out])
        Rival(recipe, table, labels, streams)


def tenfold():
    """Ten copies of each stream, with a little noise, so that none is another's twin."""
    rows = pd.DataFrame(fold.columns)
    rows = pd.concat([rows.assign(stream=streams + f"-{k}") for k in range(10)], ignore_index=True)
    numbers = rows[table.select_dtypes("number").columns]
    noise = np.random.default_rng(0).normal(size=numbers.shape) * 0.1 * numbers.std().to_numpy()
    return acclimate.read(rows.assign(**numbers + noise), time="time" if fold.timed else None)


model, trees = acclimate.fit(fold.data), Rival(("trees", False), table, labels, streams).model
ours = min(seconds(acclimate.fit, fold.data) for _ in range(3))
theirs = min(seconds(cross_validate_and_refit) for _ in range(3))
larger = seconds(acclimate.fit, tenfold())

rows = table[:200].to_dict("records")
frames = [table[k : k + 1] for k in range(200)]
predict = partial(acclimate.Streams(model).predict, "one")
answers = {"ours": lambda k: predict(rows[k]), "theirs": lambda k: trees.predict_proba(frames[k])}
one = in_turns(answers, range(200), 5)

print(f"`fit`: {ours:.1f} s; the rivals: {theirs:.1f} s; ten times the rows: {larger:.1f} s")
print(f"One row: {1e6 * one['ours']:.0f} µs; LightGBM: {1e6 * one['theirs']:.0f} µs")
print(f"The blend: {', '.join(model.manifest.training['predictors'])}\n")
print_targets(
    [
        Target("`fit`, in times the rivals", ours / theirs, 1, at_most=True),
        Target("`fit` at ten times the rows, in times", larger / ours, 11, at_most=True),
        Target("One row: rate over LightGBM", one["theirs"] / one["ours"], 10),
    ]
)
