"""python -m benchmarks.suite FOLDER --out RESULTS [--seeds N] [--parts A,B] [--sets A,B]

FOLDER holds the data sets that docs/benchmarks.md lists. A run goes on where an earlier one with
the same RESULTS stopped, and prints tables of all that is there.
"""

import argparse
import json
from pathlib import Path

from benchmarks.suite.measurements import PARTS
from benchmarks.suite.protocol import data_sets, folds_of
from benchmarks.suite.tables import print_tables

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("folder")
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--parts", default=",".join(PARTS))
parser.add_argument("--sets")
options = parser.parse_args()

files = data_sets(options.folder)
options.out.mkdir(parents=True, exist_ok=True)
for seed in range(options.seeds):
    for name in options.sets.split(",") if options.sets else files:
        for k, fold in enumerate(folds_of(files[name])):
            for part in options.parts.split(","):
                if not (file := options.out / f"{name}.{seed}.{k}.{part}.json").exists():
                    file.write_text(json.dumps(PARTS[part](fold, seed)))
print_tables(options.out, {name: len(folds_of(file)) for name, file in files.items()})
