"""Tent from the PyPI package torch-ttt, on the `erm` rival of `acclimate bench`."""

import copy
import sys
from functools import cache
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import torch

from acclimate.bench import Erm
from acclimate.bench.methods.base import Run
from acclimate.evaluation import Samples
from acclimate.training.config import TrainConfig
from acclimate.training.trainer import Trainer
from benchmarks.measuring import in_turns
from benchmarks.reporting import Target

INSTALLED = find_spec("torch_ttt") is not None
INSTALL = "run `pip install -r benchmarks/requirements.txt`"
TIMING = "Tent is timed with one PyTorch thread and with all, and given the faster."
SETTINGS = {
    # Three steps at 0.01 on a new copy of the model for every sample, so nothing is remembered.
    "Tent (torch-ttt), its defaults": {},
    # As Wang et al. run it, and the least work that the peer can do for a sample.
    "Tent (torch-ttt), online": {"num_steps": 1, "lr": 1e-3, "copy_model": False},
}


def erm(x, classes):
    """The fast preset's plain encoder for images like `x`, untrained."""
    samples = Samples(x, np.zeros(len(x), int), {"all": np.arange(len(x))})
    trainer = Trainer(samples, classes, TrainConfig(device="cpu"))
    return Erm(Run.of(trainer)).eval()


def engine(model, settings):
    # In training mode the engine would only return a loss; `eval` is what makes it adapt.
    return _engine_class()(copy.deepcopy(model), settings).eval()


def new_stream(model, settings):
    """A function from the next image of one new stream to its logits."""
    adapting = engine(model, settings)
    return lambda image: adapting(as_batch(image))[0]


def as_batch(image):
    return torch.from_numpy(image).reshape(1, 1, *image.shape[-2:])


def times(model, images, rounds):
    """The seconds that each setting takes for a sample."""
    usual, runs = torch.get_num_threads(), []
    for threads in sorted({1, usual}):  # the usual number last, so that it stays
        torch.set_num_threads(threads)
        rivals = {name: new_stream(model, settings) for name, settings in SETTINGS.items()}
        runs.append(in_turns(rivals, images, rounds))
    return {name: min(run[name] for run in runs) for name in SETTINGS}


def target(theirs, ours):
    return Target("One sample: rate over the peer's faster Tent", min(theirs.values()) / ours, 10)


@cache
def _engine_class():
    # The package's registry imports all of its engines, and others need torchvision and einops.
    registry = SimpleNamespace(register=lambda name: lambda engine: engine)
    sys.modules["torch_ttt.engine_registry"] = SimpleNamespace(EngineRegistry=registry)
    from torch_ttt.engine.tent_engine import TentEngine

    return TentEngine
