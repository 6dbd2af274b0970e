"""Several ranks on torch.distributed: gradients through DDP, and everything else over Gloo."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.distributed import PrefixStore, Store  # type: ignore[attr-defined]
from torch.distributed.rendezvous import rendezvous
from torch.nn.parallel import DistributedDataParallel

from acclimate.errors import AcclimateError, SettingError
from acclimate.training.checkpoint import fingerprint
from acclimate.training.episodes import Episodes
from acclimate.training.ranks import Ranks, T

PATIENCE = timedelta(hours=6)  # for a rank that reads or scores; a dead one is noticed at once


class Team(Ranks):
    """It has groups of its own, so that breaking them leaves a script's default group whole."""

    def __init__(self) -> None:
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()
        self._talk = distributed.new_group(backend="gloo", timeout=PATIENCE)
        self._gradients: distributed.ProcessGroup | None = None

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        distributed.all_gather_object(values, value, self._talk)
        return values

    def first(self, work: Callable[[], T]) -> T:
        box: list[Any] = [work() if self.rank == 0 else None]
        distributed.broadcast_object_list(box, 0, self._talk)
        return box[0]

    def agree(self, **facts: Any) -> None:
        everyone = self.gather({name: fingerprint(fact) for name, fact in facts.items()})
        for rank, theirs in enumerate(everyone):
            if differing := [name for name in theirs if theirs[name] != everyone[0].get(name)]:
                raise SettingError(
                    f"ranks 0 and {rank} differ in their {', '.join(differing)}; under torchrun, "
                    "give every rank the whole data and the same options"
                )

    def loss_of(self, method: Any) -> Callable[[Episodes], Tensor]:
        self.gather(None)  # wait here, where a failure is noticed and the time limit is long
        if self._gradients is None:
            device = next(method.parameters()).device
            backend = distributed.Backend.default_device_backend_map.get(device.type, "gloo")
            self._gradients = distributed.new_group(backend=backend)
        # DDP starts all ranks from rank 0's weights, and each step from rank 0's buffers.
        return DistributedDataParallel(
            _Objective(method), process_group=self._gradients, find_unused_parameters=True
        )

    def hang_up(self) -> None:
        """Make whatever the other ranks wait for fail, even if this process lives on."""
        for group in self._groups():
            if distributed.get_backend(group) != "gloo":
                group.abort()
                continue
            # Gloo has no abort, but it closes its connections when a receive times out.
            for peer in set(range(self.size)) - {self.rank}:
                with suppress(RuntimeError):
                    if never := distributed.irecv(torch.zeros(1), peer, group):
                        never.wait(timedelta(milliseconds=1))

    def close(self) -> None:
        for group in self._groups():
            distributed.destroy_process_group(group)

    def _groups(self) -> list[Any]:
        return [group for group in (self._gradients, self._talk) if group is not None]


class _Objective(nn.Module):
    """DDP follows only what is computed in `forward`."""

    def __init__(self, method: Any) -> None:
        super().__init__()
        self.method = method
        # The twin leaves beta unused, and a user's encoder may leave anything. DDP warns if it
        # looks for such parameters and finds none.
        self.unused = nn.Parameter(next(method.parameters()).new_zeros(1))

    def forward(self, episodes: Episodes) -> Tensor:
        return self.method.loss(episodes)


@contextmanager
def team() -> Iterator[Team]:
    store, rank, size = _rendezvous()
    # The store outlives a job, and even a restart, so each needs keys of its own.
    job = (store.add(f"acclimate/{size}/arrivals", 1) - 1) // size
    store = PrefixStore(f"acclimate/{size}/{job}", store)
    if ours := not distributed.is_initialized():
        distributed.init_process_group("gloo", store=store, rank=rank, world_size=size)
    ranks = Team()
    try:
        yield ranks
        ranks.gather(None)  # no rank succeeds unless all do
    except BaseException as error:
        # Gloo raises a plain RuntimeError that names its source file.
        cut_off = isinstance(error, RuntimeError) and "gloo/transport" in str(error)
        reason = f"rank {rank} failed: {type(error).__name__}: {error}"
        reason = "a rank was killed, or cannot be reached" if cut_off else reason
        with suppress(RuntimeError):  # the store may have died with rank 0
            reason = store.compare_set("failure", "", reason).decode()  # the earliest stays
        ranks.hang_up()
        if cut_off:
            raise AcclimateError(reason) from error
        raise
    finally:
        ranks.close()
        if ours:
            distributed.destroy_process_group()


@cache
def _rendezvous() -> tuple[Store, int, int]:
    return next(rendezvous("env://"))
