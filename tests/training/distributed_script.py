"""A user's script, run once under torchrun. Each rank writes down how each of its jobs ended."""

import json
import logging
import os
import sys
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn

import acclimate
from acclimate.modalities import ImagePreprocessor
from acclimate.training import export, prepared, trainer
from acclimate.training.distributed import joined

FOLDER, RANK = Path(sys.argv[1]), int(os.environ["RANK"])
TABLE, IMAGES = FOLDER / "table.csv", FOLDER / "images.npz"
OWN = FOLDER / f"rank-{RANK}"  # stands for a disk that the other rank cannot see
outcomes = {}


def job(work):
    try:
        outcomes[work.__name__] = work()
    except Exception as error:  # the process lives on, so torchrun stops no one
        outcomes[work.__name__] = f"{type(error).__name__}: {error}"


def saved(model, name):
    model.save(FOLDER / name)
    return [acclimate.load(FOLDER / name).id, model.id, model.manifest.training]


class Fragile(nn.Linear):
    """Has weights that differ by rank, one that is never used, and may fail in `backward`."""

    def __init__(self, fails_at=None):
        torch.manual_seed(RANK)
        super().__init__(256, 8)
        self.idle, self.fails_at, self.calls = nn.Parameter(torch.ones(2, 2)), fails_at, 0

    def forward(self, x):
        features = super().forward(x.flatten(1))
        if features.requires_grad:
            features.register_hook(self.count)
        return features

    def count(self, gradient):
        self.calls += 1
        if self.calls == self.fails_at:
            raise MemoryError("no room")


def fit_own(fails_at=None, **options):
    encoder = Fragile(fails_at)
    return acclimate.fit(IMAGES, method="uncertainty", encoder=encoder, steps=6, **options).id


OWN.mkdir()
logging.basicConfig(filename=OWN / "log", level=logging.INFO)
trainer.CHECKPOINT_SECONDS = 0


@job
def images():
    return saved(acclimate.fit(IMAGES, method="uncertainty", steps=3), "images")


@job
def static():
    return saved(acclimate.fit(TABLE, method="static", steps=3), "static")


@job
def auto():
    return saved(acclimate.fit(FOLDER / "windows.npz", steps=10), "auto")


@job
def assess():
    return acclimate.assess(TABLE, steps=1).to_dict()


class Corner(nn.Module):
    def forward(self, x):
        return x.flatten(1)[:, :1].float()


@job
def embedded():
    graph = export.to_onnx(Corner(), {"x": torch.zeros(3, 1, 16, 16).byte()}, ["features"])
    prepared.load_backbone = lambda *_: (ImagePreprocessor(1, 16, 16), graph)
    with joined():
        data = prepared.PreparedData(acclimate.read(IMAGES), backbone="any")
        return data.samples().x[:, 0].tolist()


@job
def other_options():
    return acclimate.fit(TABLE, seed=RANK)


@job
def other_data():
    return acclimate.fit(acclimate.read(TABLE).take(np.arange(RANK, 200, 2)))


@job
def missing_data():
    return acclimate.fit(OWN / "absent.csv" if RANK == 0 else TABLE)


@job
def unbroken():
    return fit_own()


distributed.init_process_group("gloo")  # from here on, the script has a group of its own


@job
def broken():
    return fit_own(5 if RANK == 1 else None, checkpoints=OWN / "checkpoints")


@job
def resumed():
    return fit_own(checkpoints=OWN / "checkpoints")


distributed.barrier()
distributed.destroy_process_group()
(OWN / "outcomes.json").write_text(json.dumps(outcomes))
