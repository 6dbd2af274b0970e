"""Anonymous temporary files, for what is too large for memory. Not even a kill leaves one."""

import math
import mmap
import os
import tempfile
import weakref
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from acclimate.errors import AcclimateError

HELD_BYTES = 2 << 20  # less than this needs no file
MAPPED_BYTES = 8 << 20  # at a time, since the pages of a mapping count as memory
OPEN_FILES = Path("/proc/self/fd")  # where Linux lets a file without a name be opened again


class Scratch:
    """Bytes that move to a file as they grow. The file is gone with this object."""

    def __init__(self) -> None:
        self._held = bytearray()
        self._file: IO[bytes] | None = None

    def write(self, content: Any) -> None:
        if self._file is None and len(self._held) + len(content) <= HELD_BYTES:
            self._held.extend(content)
            return
        with _writing():
            self._file = self._file or self._open(tempfile.TemporaryFile())  # noqa: SIM115
            self._file.write(content)
            self._file.flush()

    def view(self) -> Any:
        """All the bytes. The pages that are read take memory until the view is dropped."""
        return self._held if self._file is None else mmap.mmap(self._file.fileno(), 0)

    def read(self, start: int, end: int) -> bytes:
        if self._file and hasattr(os, "pread"):  # a mapping takes a quarter of a small PNG's time
            return os.pread(self._file.fileno(), end - start, start)
        return bytes(self.view()[start:end])

    def copy(self, pieces: Iterable[bytes]) -> Path:
        """Hold these, under a path for libraries that need one."""
        with _writing():
            if OPEN_FILES.is_dir():
                self._file = self._open(tempfile.TemporaryFile())  # noqa: SIM115
                path = OPEN_FILES / str(self._file.fileno())
            else:
                self._file = self._open(tempfile.NamedTemporaryFile(delete=False))  # noqa: SIM115
                path = Path(self._file.name)
                weakref.finalize(self, _discard, self._file, path)
        for piece in pieces:
            self.write(piece)
        return path

    def _open(self, file: IO[bytes]) -> IO[bytes]:
        weakref.finalize(self, _discard, file)
        file.write(self._held)
        self._held.clear()
        return file


class DiskArray:
    """A memory-mapped array that grows by rows. Indexing it gives a copy."""

    def __init__(self, dtype: DTypeLike, row: tuple[int, ...] = ()) -> None:
        self.dtype, self.shape = np.dtype(dtype), (0, *row)
        self._scratch = Scratch()
        self._layout: dict[str, Any] = {}

    @classmethod
    def load(cls, npy: Iterable[bytes]) -> Self:
        """The array in the pieces of an .npy file."""
        self = cls(np.uint8)
        found = np.load(self._scratch.copy(npy), mmap_mode="r", allow_pickle=False)
        self.dtype, self.shape = found.dtype, found.shape
        self._layout = {"offset": found.offset, "strides": found.strides}
        return self

    def __len__(self) -> int:
        return self.shape[0]

    def extend(self, rows: Any) -> None:
        self._scratch.write(np.ascontiguousarray(rows, self.dtype).reshape(-1).view(np.uint8).data)
        self.shape = (len(self) + len(rows), *self.shape[1:])

    def mapped(self) -> NDArray[Any]:
        return np.ndarray(self.shape, self.dtype, self._scratch.view(), **self._layout)

    def __getitem__(self, positions: Any) -> Any:
        if not isinstance(positions, np.ndarray):
            return self.mapped()[positions].copy()
        rows = np.empty((len(positions), *self.shape[1:]), self.dtype)
        row_bytes = max(1, math.prod(self.shape[1:]) * self.dtype.itemsize)
        stretches = positions // max(1, MAPPED_BYTES // row_bytes)
        for stretch in np.flatnonzero(np.bincount(stretches)):
            wanted = np.flatnonzero(stretches == stretch)
            rows[wanted] = self.mapped()[positions[wanted]]
        return rows


class Records:
    """Byte strings of any length, by position."""

    def __init__(self) -> None:
        self._scratch, self._ends = Scratch(), array("q", [0])

    def __len__(self) -> int:
        return len(self._ends) - 1

    def extend(self, records: list[bytes]) -> None:
        self._scratch.write(b"".join(records))
        self._ends.extend(accumulate(map(len, records), initial=self._ends.pop()))

    def __getitem__(self, position: int) -> bytes:
        return self._scratch.read(self._ends[position], self._ends[position + 1])


def on_disk(
    parts: Iterable[NDArray[Any]], dtype: DTypeLike, shape: tuple[int, ...]
) -> NDArray[Any]:
    """Arrays end to end in a mapped file. It is written first, or a full disk would be a crash."""
    rows = DiskArray(dtype, shape[1:])
    for part in parts:
        rows.extend(part)
    return rows.mapped()  # the mapping outlives the file's handle


@contextmanager
def _writing() -> Iterator[None]:
    """A full disk is named, and not blamed on the input."""
    try:
        yield
    except OSError as error:
        raise AcclimateError(
            f"cannot write a temporary file: {error.strerror}; point TMPDIR at a disk with room"
        ) from None


def _discard(file: IO[bytes], path: Path | None = None) -> None:
    with suppress(OSError):  # closing tries a failed write again
        file.close()
        if path:
            path.unlink()
