"""One progress bar for a whole job; a log line now and then where there is no terminal."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from acclimate.training.distributed import is_main

log = logging.getLogger(__name__)

LOG_SECONDS = 30
Advance = Callable[[str, int], None]  # what is going on, and how many more units are done


@contextmanager
def progress(total: int) -> Iterator[Advance]:
    console = Console(stderr=True)
    visible = is_main() and (console.is_terminal or console.is_jupyter)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    bar = Progress(
        *columns,
        TimeRemainingColumn(),
        "left",
        console=console,
        transient=True,
        disable=not visible,
        refresh_per_second=2,
        redirect_stdout=False,
    )
    task_id = bar.add_task("", total=total)
    (task,) = bar.tasks
    logged = time.monotonic()

    def advance(doing: str, units: int) -> None:
        nonlocal logged
        if units > 1 and not task.completed:  # resumed work says nothing about the speed
            bar.reset(task_id, completed=units, description=doing)
        else:
            bar.update(task_id, advance=units, description=doing)
        if not visible and time.monotonic() - logged > LOG_SECONDS:
            logged = time.monotonic()
            left = duration(task.time_remaining or 0)
            log.info("%s: %.0f%%, about %s left", doing, task.percentage, left)

    with bar:
        yield advance


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
