"""Training under torchrun: gradients through DDP, and everything else over Gloo.

Every rank must make the same calls in one order, inside `joined`. In a process that is alone,
they cost nothing.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch import distributed as dist
from torch.distributed import PrefixStore, Store  # type: ignore[attr-defined]
from torch.distributed.rendezvous import rendezvous
from torch.nn.parallel import DistributedDataParallel

from acclimate.errors import AcclimateError, SettingError
from acclimate.training.checkpoint import fingerprint
from acclimate.training.episodes import Episodes

T = TypeVar("T")

PATIENCE = timedelta(hours=6)  # for a rank that reads or scores; a dead one is noticed at once

# Groups of our own, so that breaking them leaves a script's default group whole.
_groups: dict[str, Any] = {}


def size() -> int:
    launched = {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys()
    return int(os.environ["WORLD_SIZE"]) if launched else 1


def rank() -> int:
    return int(os.environ["RANK"]) if size() > 1 else 0


def is_main() -> bool:
    """Whether this is the process that logs, prints and writes."""
    return rank() == 0


def gather(value: T) -> list[T]:
    """Every rank's `value`, by rank."""
    values = [value] * size()
    if size() > 1:
        dist.all_gather_object(values, value, _groups["objects"])
    return values


def on_main(work: Callable[[], T]) -> T:
    """Only rank 0 does the `work`, and every rank gets its result."""
    box: list[Any] = [work() if is_main() else None]
    if size() > 1:
        dist.broadcast_object_list(box, 0, _groups["objects"])
    return box[0]


def agree(**facts: Any) -> None:
    """Refuse to go on unless every rank has the same `facts`."""
    everyone = gather({name: fingerprint(fact) for name, fact in facts.items()})
    for other, theirs in enumerate(everyone):
        if differing := [name for name in theirs if theirs[name] != everyone[0].get(name)]:
            raise SettingError(
                f"ranks 0 and {other} differ in their {', '.join(differing)}; under torchrun, "
                "give every rank the whole data and the same options"
            )


def averaged_loss(module: Any) -> Callable[[Episodes], Tensor]:
    """`module.loss`, such that its gradient is the mean of all ranks' gradients."""
    if size() == 1:
        return module.loss
    gather(None)  # wait here, where a failure is noticed and the time limit is long
    if "gradients" not in _groups:
        device = next(module.parameters()).device
        backend = dist.Backend.default_device_backend_map.get(device.type, "gloo")
        _groups["gradients"] = dist.new_group(backend=backend)
    # DDP starts all ranks from rank 0's weights, and each step from rank 0's buffers.
    return DistributedDataParallel(
        _Objective(module), process_group=_groups["gradients"], find_unused_parameters=True
    )


class _Objective(nn.Module):
    """DDP follows only what is computed in `forward`."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module
        # A static network leaves beta unused, and a user's encoder may leave anything. DDP warns
        # if it looks for such parameters and finds none.
        self.unused = nn.Parameter(next(module.parameters()).new_zeros(1))

    def forward(self, episodes: Episodes) -> Tensor:
        return self.module.loss(episodes)


@contextmanager
def joined() -> Iterator[None]:
    """A block that all ranks run together. An error in it on one rank stops it on all."""
    if size() == 1 or _groups:
        yield
        return
    # The store outlives a job, and even a restart, so each needs keys of its own.
    job = (_store().add(f"acclimate/{size()}/arrivals", 1) - 1) // size()
    store = PrefixStore(f"acclimate/{size()}/{job}", _store())
    if ours := not dist.is_initialized():
        dist.init_process_group("gloo", store=store, rank=rank(), world_size=size())
    _groups["objects"] = dist.new_group(backend="gloo", timeout=PATIENCE)
    messages = logging.getLogger("acclimate")
    level = messages.level
    messages.setLevel(level if is_main() else logging.ERROR)
    try:
        yield
        gather(None)  # no rank succeeds unless all do
    except BaseException as error:
        # Gloo raises a plain RuntimeError that names its source file.
        cut_off = isinstance(error, RuntimeError) and "gloo/transport" in str(error)
        reason = f"rank {rank()} failed: {type(error).__name__}: {error}"
        reason = "a rank was killed, or cannot be reached" if cut_off else reason
        with suppress(RuntimeError):  # the store may have died with rank 0
            reason = store.compare_set("failure", "", reason).decode()  # the earliest stays
        for group in reversed(_groups.values()):
            _abort(group)
        if cut_off:
            raise AcclimateError(reason) from error
        raise
    finally:
        messages.setLevel(level)
        while _groups:
            dist.destroy_process_group(_groups.popitem()[1])
        if ours:
            dist.destroy_process_group()


def _abort(group: Any) -> None:
    """Make whatever the other ranks wait for fail, even if this process lives on."""
    if dist.get_backend(group) != "gloo":
        group.abort()
        return
    # Gloo has no abort, but it closes its connections when a receive times out.
    for peer in set(range(size())) - {rank()}:
        with suppress(RuntimeError):
            if never := dist.irecv(torch.zeros(1), peer, group):
                never.wait(timedelta(milliseconds=1))


@cache
def _store() -> Store:
    return next(rendezvous("env://"))[0]
