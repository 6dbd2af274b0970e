"""Score and time plain ERM, Tent from torch-ttt and Acclimate, on the same episodes.

    acclimate bench rotated-mnist --methods erm,uncertainty --seeds 1 --out RUNS
    python -m benchmarks.speed.peer RUNS [--data DIR] [--episodes N]

Each takes one sample at a time, and starts afresh with each episode. The split is the one that
RUNS was scored on. Needs benchmarks/requirements.txt, and takes about a minute.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

import acclimate
from acclimate.bench import BENCHMARKS
from acclimate.evaluation.scenarios import EPISODE
from benchmarks.measuring import in_turns
from benchmarks.reporting import print_table, print_targets
from benchmarks.speed import tent

DATASET, PLAIN, OURS = "rotated-mnist", "ERM, not adapted", "Acclimate"
ROUNDS = 4


def trained(runs):
    """The folders of the first seed's two models, and the split that they were scored on."""
    file = runs / "results.json"
    results = json.loads(file.read_text()) if file.exists() else []
    found = {
        each["method"]: each
        for each in results
        if (each["dataset"], each["seed"], each["training"]["preset"]) == (DATASET, 0, "fast")
    }
    if not {"erm", "uncertainty"} <= found.keys():
        raise SystemExit(f"{file} must list erm and uncertainty on {DATASET}, in the fast preset")
    erm, ours = (runs / found[name]["folder"] for name in ("erm", "uncertainty"))
    return erm / "weights.safetensors", ours / "model", found["erm"]["split"]


def episodes(split, count):
    """Rows of the split, as streams x episodes x samples."""
    rng = np.random.default_rng(0)
    streams = (np.flatnonzero(split["stream"] == name) for name in np.unique(split["stream"]))
    return np.array([rng.choice(rows, (count, EPISODE), replace=False) for rows in streams])


def starters(erm, model):
    """By method, what starts a stream and returns a function from an image to class scores."""

    def ours():
        streams = acclimate.Streams(model)
        return lambda image: list(streams.predict("one", image).probabilities.values())

    plain = torch.no_grad()(lambda image: erm(tent.as_batch(image)))
    tents = {name: partial(tent.new_stream, erm, each) for name, each in tent.SETTINGS.items()}
    return {PLAIN: lambda: plain, **tents, OURS: ours}


def accuracy(start, images, truth):
    """In percent, for each stream."""
    correct = np.empty(truth.shape, bool)
    for episode in np.ndindex(truth.shape[:2]):
        answer = start()
        correct[episode] = [np.asarray(answer(x)).argmax() for x in images[episode]] == truth[
            episode
        ]
    return 100 * correct.mean((1, 2))


def keeps_stored_statistics(erm, images):
    """If so, Tent at a rate of zero answers as ERM does; with a batch's own, it would not."""
    batch = torch.from_numpy(images[:, None])
    answers, _ = tent.engine(erm, {"lr": 0})(batch)
    return torch.allclose(answers, erm(batch), atol=1e-5)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("runs", type=Path)
    parser.add_argument("--data", type=Path, help="MNIST's files, as for `acclimate bench`")
    parser.add_argument("--episodes", type=int, default=8, help=f"of {EPISODE}, for each angle")
    options = parser.parse_args()
    if not tent.INSTALLED:
        parser.error(f"the peer is missing: {tent.INSTALL}")
    weights, folder, split_name = trained(options.runs)
    split, model = (
        getattr(BENCHMARKS[DATASET].load(options.data), split_name),
        acclimate.load(folder),
    )
    rows = episodes(split, options.episodes)
    images = split["x"][rows]
    truth = np.vectorize(model.labels.index)(split["label"][rows].astype(str))
    first = images[0, 0]
    erm = tent.erm(first[:, None], len(model.labels))
    erm.load_state_dict(safetensors.torch.load_file(weights))

    methods = starters(erm, model)
    times = in_turns({name: methods[name]() for name in (PLAIN, OURS)}, first, ROUNDS)
    peers = tent.times(erm, first, ROUNDS)
    times |= peers
    table = []
    for name, start in methods.items():
        by_stream = accuracy(start, images, truth)
        figures = f"{by_stream.mean():.2f}", f"{by_stream.min():.2f}", 1000 * times[name]
        table.append([name, *figures, times[name] / times[OURS]])
    keeps = "keeps" if keeps_stored_statistics(erm, first) else "does not keep"
    print_table(
        ["Method", "Average", "Worst", "Median ms a sample", f"Times {OURS}"],
        table,
        f"{truth.size:,} samples of the {split_name} split, in episodes of {EPISODE}. "
        f"{tent.TIMING} This Tent {keeps} the stored batch-norm statistics.",
    )
    print_targets([tent.target(peers, times[OURS])])


if __name__ == "__main__":
    main()
