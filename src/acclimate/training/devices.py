"""Choosing a device, and making the work on it repeatable."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from acclimate.errors import SettingError
from acclimate.training import distributed

CPU = torch.device("cpu")


def choose_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        if device.type == "cuda" and distributed.size() > 1:
            own = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
            device = own if device.index is None else device
            torch.cuda.set_device(device)  # NCCL works on the current device
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, AttributeError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise SettingError(f"cannot train on the device {name!r}: {reason}") from None
    return device


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed the CPU and `device` for a block, and leave the caller's generators as they were."""
    accelerators = [] if device.type == "cpu" else [device]
    cudnn = torch.backends.cudnn  # its `flags` raises once a caller has set `fp32_precision`
    before = cudnn.deterministic, cudnn.benchmark
    with torch.random.fork_rng(accelerators, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        for each in accelerators:
            state = torch.Generator(each).manual_seed(seed).get_state()
            torch.get_device_module(each).set_rng_state(state, each)
        cudnn.deterministic, cudnn.benchmark = True, False
        try:
            yield
        finally:
            cudnn.deterministic, cudnn.benchmark = before
