"""Anonymous temporary files, for what is too large for memory. Not even a kill leaves one."""

import math
import mmap
import os
import tempfile
import weakref
from array import array
from collections.abc import Iterable
from contextlib import suppress
from io import BytesIO
from itertools import accumulate
from pathlib import Path
from threading import Lock
from typing import IO, Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from acclimate.errors import AcclimateError

HELD_BYTES = 2 << 20  # less than this needs no file
MAPPED_BYTES = 8 << 20  # at a time, since the pages of a mapping count as memory
OPEN_FILES = Path("/proc/self/fd")


class Scratch:
    """Bytes that move to a file as they grow. The file is gone with this object."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(HELD_BYTES)  # noqa: SIM115
        self._turn = Lock()
        weakref.finalize(self, _close, self._file)

    def write(self, content: Any) -> None:
        try:
            self._file.seek(0, os.SEEK_END)
            self._file.write(content)
            self._file.flush()
        except OSError as error:  # a full disk is not to be blamed on the input
            raise AcclimateError(
                f"cannot write a temporary file: {error.strerror}; point TMPDIR at a disk with room"
            ) from None

    def read(self, start: int, end: int) -> bytes:
        with self._turn:
            self._file.seek(start)
            return self._file.read(end - start)

    def view(self) -> Any:
        """All the bytes. The pages that are read take memory until the view is dropped."""
        file = self._file._file
        return file.getvalue() if isinstance(file, BytesIO) else mmap.mmap(file.fileno(), 0)

    def path(self) -> Path:
        """For libraries that need one. Only Linux can open a file that has no name."""
        self._file.rollover()
        self.write(b"")
        if OPEN_FILES.is_dir():
            return OPEN_FILES / str(self._file.fileno())
        with tempfile.NamedTemporaryFile(delete=False) as copy:
            weakref.finalize(self, os.unlink, copy.name)
            copy.write(self.view())
        return Path(copy.name)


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
        for piece in npy:
            self._scratch.write(piece)
        found = np.load(self._scratch.path(), mmap_mode="r", allow_pickle=False)
        self.dtype, self.shape = found.dtype, found.shape
        self._layout = {"offset": found.offset, "strides": found.strides}
        return self

    def __len__(self) -> int:
        return self.shape[0]

    def extend(self, rows: Any) -> None:
        self._scratch.write(np.ascontiguousarray(rows, self.dtype).data)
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
    scratch = Scratch()
    for part in parts:
        scratch.write(np.ascontiguousarray(part, dtype).data)
    # The mapping outlives the file's handle.
    return np.require(np.ndarray(shape, dtype, scratch.view()), requirements="W")


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing tries a failed write again
        file.close()
