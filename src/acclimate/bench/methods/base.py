"""What a rival method is: a loss for the trainer, and answers for the evaluator."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from acclimate.data.samples import Samples
from acclimate.evaluation.predictor import Predictor
from acclimate.evaluation.scenarios import EPISODE
from acclimate.nn.encoders import Encoder
from acclimate.training.config import PRESETS, TrainConfig
from acclimate.training.episodes import EpisodeConfig, Episodes
from acclimate.training.trainer import Trainer

# Kinds of batches. The number of rows follows from the preset's batch size.
EPISODIC = EpisodeConfig(length=EPISODE, segment=(EPISODE, EPISODE))  # each row from one stream
BALANCED = replace(EPISODIC, segment=(1, 1))  # each sample from any stream, all streams alike
SHUFFLED = replace(BALANCED, balance=1)  # all samples alike


@dataclass(frozen=True)
class Run:
    """What a rival is built from."""

    classes: int
    samples: Samples
    recipe: TrainConfig
    seed: int
    body: Callable[[], Encoder]  # makes a new encoder

    @classmethod
    def of(cls, trainer: Trainer) -> "Run":
        config = trainer.config
        return cls(trainer.classes, trainer.samples, config, config.seed, trainer.encoder)


class Rival(nn.Module):
    """`forward` gives the logits of a training batch, or of up to 50 samples of one stream."""

    looks_ahead = False
    batches = SHUFFLED
    test_rate: float | None = None  # for a method that takes gradient steps at test time
    test_rates: tuple[float, ...] = ()  # those that tuning chooses it from

    def loss(self, episodes: Episodes) -> Tensor:
        return functional.cross_entropy(self(episodes.x), episodes.labels)

    def answer(self, stream: Tensor) -> Tensor:
        """The logits of a new stream's samples. It must leave the model as it found it."""
        return torch.cat([self(batch) for batch in stream.split(EPISODE)])

    @torch.no_grad()
    def predict_episodes(self, x: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        self.eval()
        logits = torch.stack([self.answer(self.tensor(stream)) for stream in x])
        return logits.softmax(-1).cpu().numpy(), np.ones(x.shape[:2], np.float32)

    def tensor(self, x: NDArray[Any]) -> Tensor:
        return torch.tensor(x, device=next((each.device for each in self.parameters()), None))


@dataclass(frozen=True)
class Method:
    """A row of the tables. Methods with the same `trains` share one trained model."""

    name: str
    trains: Callable[[Run], Rival] | str  # builds a `Rival`, or is one of the methods of `fit`
    adapts: Callable[[Any], Predictor] | None = None  # wraps the trained model at test time
    presets: tuple[str, ...] = tuple(PRESETS)


def by_episode(samples: Tensor) -> Tensor:
    """N samples as E x L: the rows of an episodic batch, or one row at test time."""
    return samples.unflatten(0, (-1, min(len(samples), EPISODE)))


def swap(model: nn.Module, kind: type[nn.Module], make: Callable[[Any], nn.Module]) -> None:
    """Replace each layer of that `kind` with what `make` makes of it."""
    for name, layer in list(model.named_modules()):
        if isinstance(layer, kind):
            model.set_submodule(name, make(layer))
