"""Running experiments side by side, each in one thread, so that their number changes no result."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from typing import Any

import torch

from acclimate.bench.experiment import Experiment
from acclimate.errors import AcclimateError
from acclimate.model.model import cores

_device = "cpu"  # of this worker process


def run_all(
    experiments: Sequence[Experiment], workers: int | None
) -> Iterator[tuple[Experiment, str | None]]:
    """Each as it ends, with the reason if it failed. A failure does not stop the rest."""
    gpus = [f"cuda:{k}" for k in range(torch.cuda.device_count())]
    workers = min(workers or len(gpus) or cores(), len(experiments))
    devices = [gpus[k % len(gpus)] if gpus else "cpu" for k in range(workers)]
    if workers <= 1:
        yield from ((experiment, _attempt(experiment, devices[0])) for experiment in experiments)
        return

    context = multiprocessing.get_context("spawn")
    unclaimed = context.SimpleQueue()
    for device in devices:
        unclaimed.put(device)
    level = logging.getLogger("acclimate").getEffectiveLevel()
    pool = ProcessPoolExecutor(workers, context, _start_worker, (unclaimed, level))
    try:
        futures = {pool.submit(_attempt, experiment): experiment for experiment in experiments}
        yield from ((futures[future], future.result()) for future in as_completed(futures))
    except BrokenProcessPool:
        raise AcclimateError(
            "a worker process died, perhaps for want of memory; run the command again, with fewer "
            "--workers, to go on from the last checkpoints"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _attempt(experiment: Experiment, device: str | None = None) -> str | None:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        replace(experiment, config=replace(experiment.config, device=device or _device)).run()
    except AcclimateError as error:
        return str(error)
    finally:
        torch.set_num_threads(threads)
    return None


def _start_worker(unclaimed: Any, level: int) -> None:
    global _device
    _device = unclaimed.get()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # else Ctrl-C would only start the next experiment
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.environ["TTY_COMPATIBLE"] = "0"  # log lines: several progress bars would garble each other
    logging.basicConfig(format="%(message)s")
    logging.getLogger("acclimate").setLevel(level)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
