"""The default `fit` on one of the paper's data sets, beside the network in it, and with labels.

python -m benchmarks.accuracy.default_images femnist DATA --checkpoints FOLDER
"""

import argparse
from pathlib import Path

import numpy as np

import acclimate
from acclimate.bench.datasets import BENCHMARKS
from acclimate.modalities import prepare_all
from acclimate.training.config import TrainConfig
from acclimate.training.prepared import PreparedData
from acclimate.training.trainer import Trainer
from benchmarks.reporting import print_table
from benchmarks.suite.measurements import corrected, play

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("name", choices=BENCHMARKS)
parser.add_argument("data", type=Path)
parser.add_argument("--checkpoints", type=Path, required=True)
parser.add_argument("--split", default="test")
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

splits = BENCHMARKS[options.name].load(options.data).read(options.name)
settings, held_out = (
    {"seed": options.seed, "checkpoints": options.checkpoints},
    splits[options.split],
)
blend = acclimate.fit(splits["train"], **settings)
# The same training as the blend's last, so it is read from the checkpoint.
data, steps = PreparedData(splits["train"]), blend.manifest.training["steps"]
trainer = Trainer(data.samples(), len(data.labels), TrainConfig(steps=steps, **settings))
network = data.to_model(trainer.fit("uncertainty"), method="uncertainty", training={})

result = acclimate.evaluate(
    blend, held_out, against=network, scenarios="clean,first,sorted,switch,mixed", shuffles=3
)
print_table(
    ["Scenario", "Default `fit`", "Its network alone"],
    [
        [name, *(f"{s.average:.2f} / {s.worst:.2f} / {s.log_loss:.3f}" for s in (own, own.against))]
        for name, own in result.scenarios.items()
    ],
)

rng, x = np.random.default_rng(0), prepare_all(blend.preprocessor, held_out)
streams = [rng.permutation(rows) for rows in held_out.rows_by_stream().values()]
truth = np.array([blend.labels.index(label) for label in held_out.labels])
for name, labels in ("no labels", None), ("all labels", truth):
    right = play(blend, x, streams, labels).argmax(1) == truth
    print(f"Whole streams, {name}: {100 * np.mean([right[rows].mean() for rows in streams]):.2f}")
print(f"Right after three corrections: {corrected(blend, x, streams, truth).mean():.0%}")
print(blend.manifest.training)
