"""Reading DATA for the commands that train on it."""

import logging
from pathlib import Path
from typing import Any

from acclimate.data import Dataset, cautions, read

log = logging.getLogger(__name__)


def read_and_warn(data: Path, reading: dict[str, Any]) -> Dataset:
    dataset = read(data, **reading)
    for caution in cautions(dataset):
        log.warning("warning: %s", caution)
    return dataset
