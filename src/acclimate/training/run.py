"""One training run: from prepared samples and a recipe to a trained `Learner`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.data.samples import Samples
from acclimate.evaluation import score
from acclimate.nn import FastNetworks, Networks, PaperNetworks, Recurrence
from acclimate.nn.bodies import Body, ImageBody, OwnBody, VectorBody, WindowBody
from acclimate.training.augment import Augmentation, augmentation_for
from acclimate.training.checkpoint import Checkpoint
from acclimate.training.episodes import Episodes, EpisodeSampler
from acclimate.training.learner import Learner
from acclimate.training.ranks import ALONE, Ranks
from acclimate.training.recipe import Recipe
from acclimate.training.relevance import relevance
from acclimate.training.trainer import History, seeded, train

EXAMPLES = 1000


@dataclass(frozen=True)
class Run:
    samples: Samples  # already embedded; only the rows of its streams are used
    classes: int
    recipe: Recipe
    seed: int = 0
    device: torch.device = torch.device("cpu")  # noqa: RUF009 (immutable)
    checkpoints: Path | None = None
    ranks: Ranks = ALONE

    def examples(self, count: int = EXAMPLES) -> Tensor:
        rows = np.random.default_rng(0).choice(self.samples.rows, count)
        return torch.from_numpy(np.asarray(self.samples.x[rows]))

    def learner(self, method: str, encoder: nn.Module | None = None) -> Learner:
        """Untrained. With one seed, all methods start from the same weights."""
        with seeded(self.seed):
            networks: Networks
            if self.recipe.preset == "paper":
                shape = self.samples.x.shape[1:]
                widths = self.recipe.context_channels, self.recipe.filters
                networks = PaperNetworks(shape, self.classes, *widths)
            else:
                networks = FastNetworks(self.body(encoder), self.classes)
            return Learner(Recurrence(networks, method, self.recipe.includes_current))

    def body(self, encoder: nn.Module | None = None) -> Body:
        if encoder is not None:
            return OwnBody(encoder, self.examples(2))
        examples = self.examples()
        if examples.ndim == 2:
            return VectorBody(examples, self._relevance)
        return WindowBody(examples) if examples.ndim == 3 else ImageBody(examples)

    @cached_property
    def _relevance(self) -> Tensor:
        return relevance(self.samples)

    def train(
        self,
        method: Any,
        name: str,
        *,
        validation: Samples | None = None,
        transform: Augmentation | None = None,
        advance: Callable[[int], None] = lambda steps: None,
    ) -> History:
        """Train any module that has `loss` and, if there is validation, `predict_episodes`."""
        samples = self.samples
        streams = list(samples.rows_by_stream.values())
        sampler = EpisodeSampler(samples.x, samples.labels, streams, self.recipe.mix)
        changes = [transform, augmentation_for(samples) if self.recipe.augment else None]

        def draw(rng: np.random.Generator) -> Episodes:
            episodes = sampler(rng).to(self.device)
            for change in filter(None, changes):
                episodes = change(episodes)
            return episodes

        checkpoint = None
        if self.checkpoints and self.ranks.rank == 0:
            weights = method.state_dict()
            settings = name, self.recipe, self.seed, self.ranks.size
            ingredients = [*settings, *weights.keys(), *weights.values()]
            for each in filter(None, (samples, validation)):
                ingredients += [each.x, each.labels, each.rows, each.sizes]
            checkpoint = Checkpoint(self.checkpoints, *ingredients)
        return train(
            method.to(self.device),
            draw,
            self.recipe,
            seed=self.seed,
            validate=partial(score, method, validation, "clean", shuffles=1)
            if validation
            else None,
            checkpoint=checkpoint,
            advance=advance,
            ranks=self.ranks,
        )
