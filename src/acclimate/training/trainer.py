"""The one training loop. It asks a method only for `loss(episodes)`."""

import copy
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.errors import AcclimateError, SettingError
from acclimate.evaluation import Score
from acclimate.training.checkpoint import Checkpoint
from acclimate.training.episodes import Episodes
from acclimate.training.launch import local_rank
from acclimate.training.optimiser import optimisers_for
from acclimate.training.ranks import ALONE, Ranks
from acclimate.training.recipe import Recipe

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 5
History = list[dict[str, float]]  # each validation's step, average, worst, and if it is `kept`


def train(
    method: nn.Module,
    draw: Callable[[np.random.Generator], Episodes],
    recipe: Recipe,
    *,
    seed: int,
    validate: Callable[[], Score] | None = None,
    checkpoint: Checkpoint | None = None,
    advance: Callable[[int], None] = lambda steps: None,
    ranks: Ranks = ALONE,
) -> History:
    """Train `method` in place. Each step has its own seed, so a resumed run ends the same.

    Each rank draws a batch of its own. Rank 0 has the checkpoint, and its `method` is the result.
    """
    optimisers = optimisers_for(method, recipe)
    run: dict[str, Any] = {"step": 0, "history": [], "best": None}
    if saved := ranks.first(lambda: checkpoint and checkpoint.load()):
        method.load_state_dict(saved.pop("weights"))
        for optimiser, state in zip(optimisers, saved.pop("optimisers"), strict=True):
            optimiser.load_state_dict(state)
        run = saved
        log.info("Resuming a training at step %d of %d.", run["step"], recipe.steps)
        advance(run["step"])

    # Once it has freed a block this large, glibc keeps twice that for reuse. Otherwise it hands
    # each step's activations back to the system, and page faults take a tenth of the next step.
    np.empty(31 << 20, np.uint8)
    loss = ranks.loss_of(method)
    validated_at = {recipe.steps * (k + 1) // recipe.validations for k in range(recipe.validations)}
    saved_at = time.monotonic()
    for step in range(run["step"], recipe.steps):
        rng = np.random.default_rng([seed, step, ranks.rank])
        with seeded(int(rng.integers(2**63))):
            _take_step(method, loss, draw(rng), optimisers, recipe, step)
        run["step"] = done = step + 1
        if validate and done in validated_at:
            _record(run, validate(), method, recipe)
        if checkpoint and (
            done == recipe.steps or time.monotonic() > saved_at + CHECKPOINT_SECONDS
        ):
            states = [optimiser.state_dict() for optimiser in optimisers]
            checkpoint.save({**run, "weights": method.state_dict(), "optimisers": states})
            saved_at = time.monotonic()
        advance(1)

    if run["best"]:
        method.load_state_dict(run["best"])
    method.eval()
    return [each | {"kept": each is _kept(run["history"], recipe)} for each in run["history"]]


def _take_step(
    method: nn.Module,
    loss: Callable[[Episodes], Tensor],
    episodes: Episodes,
    optimisers: list[torch.optim.Optimizer],
    recipe: Recipe,
    step: int,
) -> None:
    if not method.training:
        method.train()
    method.zero_grad()
    loss(episodes).backward()
    norm = nn.utils.clip_grad_norm_(method.parameters(), recipe.largest_gradient, foreach=True)
    if not norm.isfinite():
        raise AcclimateError(f"training diverged at step {step + 1}: a gradient is not finite")
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * recipe.rate_factor(step)
        optimiser.step()


def _record(run: dict[str, Any], score: Score, method: nn.Module, recipe: Recipe) -> None:
    run["history"].append({"step": run["step"], "average": score.average, "worst": score.worst})
    if recipe.keep_best and _kept(run["history"], recipe) is run["history"][-1]:
        run["best"] = copy.deepcopy(method.state_dict())


def _kept(history: History, recipe: Recipe) -> dict[str, float]:
    """The validation whose weights the training ends with."""
    return max(history[::-1], key=itemgetter("worst")) if recipe.keep_best else history[-1]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed PyTorch for a block, and leave the caller's random numbers as they were."""
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices):
        torch.default_generator.manual_seed(seed)
        if devices:
            torch.cuda.manual_seed_all(seed)
        with torch.backends.cudnn.flags(enabled=True, deterministic=True):
            yield


def choose_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        if device.type == "cuda" and (own := local_rank()) is not None:
            device = torch.device("cuda", own) if device.index is None else device
            torch.cuda.set_device(device)  # NCCL works on the current device
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, AttributeError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise SettingError(f"cannot train on the device {name!r}: {reason}") from None
    return device
