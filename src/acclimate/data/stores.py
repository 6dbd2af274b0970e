"""Where raw samples wait until they are prepared. Each store is indexed by an array."""

import os
import tempfile
import weakref
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acclimate.data.dataset import Indices


class Spool:
    """Byte strings in an anonymous temporary file, for random access in little memory."""

    def __init__(self, records: Iterable[bytes] = ()) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (open for as long as the spool lives)
        weakref.finalize(self, self._file.close)
        self._lock = Lock()
        self._offsets = array("q", [0])
        for record in records:
            self.append(record)

    def append(self, record: bytes) -> None:
        self._offsets.append(self._offsets[-1] + self._file.write(record))

    def record(self, position: int) -> bytes:
        start, end = self._offsets[position : position + 2]
        if hasattr(os, "pread"):  # forked processes share the file's position, and no lock
            self._file.flush()
            return os.pread(self._file.fileno(), end - start, start)
        with self._lock:
            self._file.seek(start)
            return self._file.read(end - start)


@dataclass(frozen=True)
class SpooledArray:
    """A large array, one record a sample."""

    spool: Spool
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, positions: Indices) -> NDArray[Any]:
        joined = b"".join(map(self.spool.record, positions))
        return np.frombuffer(joined, self.dtype).reshape(len(positions), *self.shape[1:])


class ImageColumn:
    """A table's images: encoded ones are spooled, and paths are relative to the table's folder."""

    def __init__(self, cells: Iterable[Any], folder: Path) -> None:
        self._spool = Spool()
        self._images: list[Any] = []
        self.paths: list[str] = []
        for cell in cells:
            image, path = cell, cell if isinstance(cell, str | Path) else None
            if isinstance(cell, dict):
                image, path = cell.get("bytes"), cell.get("path")
            self.paths.append(str(path or "").strip())
            if isinstance(image, bytes):
                self._spool.append(image)
                self._images.append(self._spool)
            else:
                self._spool.append(b"")
                relative = self.paths[-1].replace("\\", "/")
                self._images.append(folder / relative if relative else image)

    def __getitem__(self, positions: Indices) -> Iterable[Any]:
        # One at a time, since a batch of encoded photos can be far larger than its result.
        for position in positions:
            image = self._images[position]
            yield self._spool.record(position) if image is self._spool else image


@dataclass(frozen=True)
class Columns:
    """A table's features: float64 with NaN for missing, or text with "" for missing."""

    columns: dict[str, NDArray[Any]]

    def __getitem__(self, positions: Indices) -> dict[str, NDArray[Any]]:
        return {name: cells[positions] for name, cells in self.columns.items()}


@dataclass(frozen=True)
class Windows:
    log: NDArray[np.float64]  # rows x channels
    rows: Indices  # windows x time

    def __getitem__(self, positions: Indices) -> NDArray[np.float64]:
        return self.log[self.rows[positions]].transpose(0, 2, 1)
