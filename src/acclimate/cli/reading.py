"""Reading DATA for the commands that train on it."""

import logging
from pathlib import Path

from acclimate.data import Dataset, cautions, read

log = logging.getLogger(__name__)


def read_and_warn(
    data: Path,
    label: str | None,
    stream: str | None,
    time: str | None,
    window: int | None,
    ignore: list[str] | None,
) -> Dataset:
    dataset = read(data, label=label, stream=stream, time=time, window=window, ignore=ignore)
    for caution in cautions(dataset):
        log.warning("warning: %s", caution)
    return dataset
