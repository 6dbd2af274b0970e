"""The one training loop. It asks a module only for `loss(episodes)`."""

import copy
import logging
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import nn

from acclimate.data.samples import Samples
from acclimate.errors import AcclimateError, SettingError
from acclimate.evaluation import score
from acclimate.nn import FastNetworks, Networks, PaperNetworks
from acclimate.nn.encoders import CustomEncoder, Encoder
from acclimate.training import distributed
from acclimate.training.augment import Augmentation
from acclimate.training.checkpoint import Checkpoint
from acclimate.training.config import TrainConfig
from acclimate.training.devices import choose_device, seeded
from acclimate.training.episodes import REAL_STREAMS, EpisodeConfig, EpisodeSampler
from acclimate.training.export import model_parts
from acclimate.training.network import NormalisedNetwork, StreamNetwork
from acclimate.training.optimiser import Optimisers
from acclimate.training.progress import Advance, progress
from acclimate.training.shapes import defaults_for, examples, steps_for

log = logging.getLogger(__name__)

METHODS = ("uncertainty", "cumsum", "static", "normalised")
CHECKPOINT_SECONDS = 5
History = list[dict[str, float]]  # each validation's step, average, worst, and if it is `kept`


class Trainer:
    """Trains on the rows of `samples`' streams, which are prepared and embedded.

    Under torchrun, every rank makes the same calls inside `distributed.joined()`.
    """

    def __init__(self, samples: Samples, classes: int, config: TrainConfig) -> None:
        self.samples, self.classes, self.config = samples, classes, config
        self.shape = samples.x.shape[1:]
        if config.preset == "paper" and len(self.shape) != 3:
            raise SettingError("the paper preset is for images, without a backbone")
        self.steps = steps_for(config, len(samples.rows), self.shape)
        self.device = choose_device(config.device)
        distributed.agree(**config.shared() | {"device": self.device.type})

    def fit(
        self, method: str, validation: Samples | None = None, advance: Advance | None = None
    ) -> StreamNetwork:
        """A trained network of one of `METHODS`, on the CPU and in eval mode."""
        network, episodes = self.build(method), self.config.episodes
        if self.config.encoder is not None:
            model_parts(network, examples(self.samples, 5))  # fails now, and not after training
        if network.method == "static" and episodes.in_order:
            episodes = REAL_STREAMS  # time tells it nothing, and would narrow its batches
        transforms = [network.normalise] if isinstance(network, NormalisedNetwork) else []
        history = self.train(network, method, episodes, validation, advance, transforms)
        network.record = {
            "seed": self.config.seed,
            "steps": self.steps,
            "augmented": self.config.augment,
            "streams": len(self.samples.sizes),
            "samples": len(self.samples.rows),
            "beta": network.log_beta.exp().item(),
            "validation": history,
        } | ({"ranks": distributed.size()} if distributed.size() > 1 else {})
        return network.cpu()

    def build(self, method: str) -> StreamNetwork:
        """Untrained. With one seed, all methods start from the same weights."""
        config = self.config
        with seeded(config.seed):
            networks: Networks
            if config.preset == "paper":
                widths = config.context_channels, config.filters
                networks = PaperNetworks(self.shape, self.classes, *widths)
            else:
                networks = FastNetworks(self.encoder(), self.classes)
            if method == "normalised":
                return NormalisedNetwork(networks, self.samples)
            return StreamNetwork(networks, method, config.includes_current)

    def encoder(self) -> Encoder:
        if self.config.encoder is not None:
            return CustomEncoder(self.config.encoder, examples(self.samples), self.samples.numeric)
        return defaults_for(self.shape).encoder(self.samples)

    def train(
        self,
        module: Any,
        name: str,
        episodes: EpisodeConfig,
        validation: Samples | None = None,
        advance: Advance | None = None,
        transforms: Sequence[Augmentation] = (),
    ) -> History:
        """Train any module in place. To be validated, it also needs `predict_episodes`.

        Each step has its own seed, so a resumed run ends the same. Each rank draws a batch of its
        own, and all end with rank 0's weights.
        """
        config, steps = self.config, self.steps
        if config.augment:
            transforms = [*transforms, defaults_for(self.shape).augmentation(self.samples)]
        else:
            episodes = replace(episodes, outliers=0)  # augmentation is what draws them
        sampler = EpisodeSampler(self.samples, episodes)
        checkpoint = self._checkpoint(module, name, episodes, validation)
        optimisers = Optimisers(module.to(self.device), config, steps)
        run: dict[str, Any] = {"step": 0, "history": [], "best": None}
        if saved := distributed.on_main(lambda: checkpoint and checkpoint.load()):
            module.load_state_dict(saved.pop("weights"))
            optimisers.load_state_dict(saved.pop("optimisers"))
            run = saved
            log.info("Resuming a training at step %d of %d.", run["step"], steps)

        loss = distributed.averaged_loss(module)
        validated_at = {steps * (k + 1) // config.validations for k in range(config.validations)}
        saved_at = time.monotonic()
        module.train()
        with nullcontext(advance) if advance else progress(steps) as advance:
            advance(f"Training {name}", run["step"])
            for step in range(run["step"] + 1, steps + 1):
                rng = np.random.default_rng([config.seed, step - 1, distributed.rank()])
                with seeded(int(rng.integers(2**63)), self.device):
                    batch = sampler(rng).to(self.device)
                    for transform in transforms:
                        batch = transform(batch)
                    module.zero_grad()
                    loss(batch).backward()
                self._clip_gradients(module, step)
                optimisers.step()
                run["step"] = step
                if validation and step in validated_at:
                    self._validate(module, validation, run)
                due = step == steps or time.monotonic() > saved_at + CHECKPOINT_SECONDS
                if checkpoint and due:
                    states = {"weights": module.state_dict(), "optimisers": optimisers.state_dict()}
                    checkpoint.save(run | states)
                    saved_at = time.monotonic()
                advance(f"Training {name}", 1)

        kept = run["best"] or module.state_dict()
        module.eval().load_state_dict(
            distributed.on_main(lambda: {key: value.cpu() for key, value in kept.items()})
        )
        history = distributed.on_main(lambda: run["history"])
        return [each | {"kept": each is self._kept(history)} for each in history]

    def _clip_gradients(self, module: nn.Module, step: int) -> None:
        norm = nn.utils.clip_grad_norm_(module.parameters(), self.config.largest_gradient)
        if not torch.isfinite(norm):
            raise AcclimateError(f"training diverged at step {step}: a gradient is not finite")

    def _validate(self, module: Any, validation: Samples, run: dict[str, Any]) -> None:
        result = score(module, validation, "clean", shuffles=1)
        module.train()
        entry = {"step": run["step"], "average": result.average, "worst": result.worst}
        run["history"].append(entry)
        if self.config.keep_best and self._kept(run["history"]) is entry:
            run["best"] = copy.deepcopy(module.state_dict())

    def _kept(self, history: History) -> dict[str, float]:
        """The validation whose weights the training ends with."""
        return max(history[::-1], key=itemgetter("worst")) if self.config.keep_best else history[-1]

    def _checkpoint(
        self, module: nn.Module, name: str, episodes: EpisodeConfig, validation: Samples | None
    ) -> Checkpoint | None:
        if not (self.config.checkpoints and distributed.is_main()):
            return None
        weights = module.state_dict()
        settings = name, self.config.shared(), episodes, self.steps, distributed.size()
        ingredients = [*settings, *weights.keys(), *weights.values()]
        for each in filter(None, (self.samples, validation)):
            ingredients += [each.x, each.labels, each.rows, each.sizes]
        return Checkpoint(self.config.checkpoints, *ingredients)
