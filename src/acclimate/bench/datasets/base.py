"""What a benchmark is: three splits of labelled streams, and the paper's settings for them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pooch
from numpy.typing import NDArray

from acclimate.data import Dataset, read
from acclimate.errors import DataError

Arrays = Mapping[str, NDArray[Any]]  # x, label and stream, as `acclimate.read` takes them


@dataclass(frozen=True, eq=False)
class Splits:
    train: Arrays
    validation: Arrays
    test: Arrays
    note: str = ""  # shown beside every figure

    def read(self, benchmark: str) -> dict[str, Dataset]:
        """Each split by its name, so that a fault in one shows before any training."""
        datasets = {}
        for name in ("train", "validation", "test"):
            try:
                datasets[name] = _read(getattr(self, name))
            except DataError as error:
                raise DataError(f"{benchmark}, {name} split: {error}") from None
        return datasets

    def checksum(self) -> str:
        digest = sha256()
        for split in (self.train, self.validation, self.test):
            digest.update(np.ascontiguousarray(split["x"]).data)
            columns = [np.asarray(split[name]).tolist() for name in ("label", "stream")]
            digest.update(repr(columns).encode())
        return digest.hexdigest()


@dataclass(frozen=True)
class Benchmark:
    name: str
    load: Callable[[Path | None], Splits]  # from the files at hand, or else from downloads
    noise: float = 0.1  # the share of a noisy sample's pixels that is salt or pepper
    episodes: int = 6  # in a training step of the paper preset
    context_channels: int = 12  # of the paper's networks


def _read(split: Arrays) -> Dataset:
    if absent := [key for key in ("x", "label", "stream") if key not in split]:
        raise DataError(f"it needs the keys x, label and stream, and lacks {' and '.join(absent)}")
    data = read(split)
    if data.schema.kind != "image":
        raise DataError("a benchmark's x must be uint8 images")
    return data


def download(url: str, checksum: str) -> Path:
    """The file in the user's cache, fetched if it is absent or damaged. `checksum` is ALGO:HEX."""
    try:
        return Path(pooch.retrieve(url, checksum, path=pooch.os_cache("acclimate")))
    except (OSError, ValueError) as error:
        raise DataError(
            f"cannot download {url}: {error}\nIf you have the files, name their folder with --data."
        ) from None
