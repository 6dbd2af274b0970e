"""Noticing torchrun, and joining the other ranks. A process that is alone loads no PyTorch here."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from acclimate.errors import SettingError
from acclimate.training.ranks import ALONE, Ranks

_joined: ContextVar[Ranks | None] = ContextVar("joined", default=None)


def under_torchrun() -> bool:
    """With several processes. One is no different from a plain run."""
    launched = {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys()
    return launched and int(os.environ["WORLD_SIZE"]) > 1


def speaks() -> bool:
    """Whether this is the process that logs, prints and writes."""
    return not under_torchrun() or int(os.environ["RANK"]) == 0


def local_rank() -> int | None:
    return int(os.environ.get("LOCAL_RANK", 0)) if under_torchrun() else None


def alone() -> Ranks:
    """For work that cannot be shared, and that every process would otherwise do over again."""
    if under_torchrun():
        raise SettingError(
            "only fit and assess run under torchrun; start bench without it, and it will use "
            "every core or GPU of this machine"
        )
    return ALONE


@contextmanager
def joined() -> Iterator[Ranks]:
    """A block that all ranks run together. An error in it on one rank stops it on all."""
    if not under_torchrun() or _joined.get():
        yield _joined.get() or ALONE
        return

    from acclimate.training.team import team

    messages = logging.getLogger("acclimate")
    level = messages.level
    with team() as ranks:
        token = _joined.set(ranks)
        messages.setLevel(level if speaks() else logging.ERROR)
        try:
            yield ranks
        finally:
            messages.setLevel(level)
            _joined.reset(token)
