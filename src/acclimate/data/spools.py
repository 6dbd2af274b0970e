"""Containers that are filled once and read in any order, and move to disk as they grow.

They read with system calls and never map their file, since mapped pages count as memory.
"""

import math
import os
import pickle
from array import array
from collections.abc import Iterator
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from acclimate.data.scratch import Scratch

IN_MEMORY_BYTES = 2 << 20
PAGE_BYTES = 8 << 10  # reading this much costs about as much as the call
GATHERED_BYTES = 8 << 20  # at most, in one go


class _Tape:
    """Bytes in memory or, once they are many, in an anonymous temporary file."""

    def __init__(self) -> None:
        self.size = 0
        self._held = bytearray()
        self._scratch: Scratch | None = None
        self._lock = Lock()

    def write(self, content: bytes) -> None:
        self.size += len(content)
        if self._scratch is None and self.size > IN_MEMORY_BYTES:
            self._scratch = Scratch()
            self._scratch.write(self._held)
            self._held.clear()
        if self._scratch is None:
            self._held += content
        else:
            self._scratch.write(content)

    def read(self, start: int, end: int) -> bytes:
        if self._scratch is None:
            return bytes(self._held[start:end])
        file = self._scratch.file
        if hasattr(os, "pread"):  # forked processes share the file's position, and no lock
            return os.pread(file.fileno(), end - start, start)
        with self._lock:
            file.seek(start)
            return file.read(end - start)


class Spool:
    """Byte strings of any length."""

    def __init__(self) -> None:
        self._tape = _Tape()
        self._offsets = array("q", [0])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def append(self, record: bytes) -> None:
        self._tape.write(record)
        self._offsets.append(self._tape.size)

    def record(self, position: int) -> bytes:
        return self._tape.read(self._offsets[position], self._offsets[position + 1])


class SpooledTexts:
    """Texts that are read one by one, such as paths."""

    def __init__(self) -> None:
        self._spool = Spool()

    def append(self, text: str) -> None:
        self._spool.append(text.encode(errors="surrogatepass"))  # file names need not be Unicode

    def text(self, position: int) -> str:
        return self._spool.record(position).decode(errors="surrogatepass")

    def __getitem__(self, positions: NDArray[Any]) -> list[str]:
        return list(map(self.text, positions.tolist()))


class SpooledCells:
    """NumPy or Arrow arrays end to end, for reading in long runs: a block is read whole."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._starts = [0]

    def extend(self, cells: Any) -> None:
        self._spool.append(pickle.dumps(cells))  # only ever read by the process that wrote it
        self._starts.append(self._starts[-1] + len(cells))

    def __getitem__(self, positions: NDArray[Any]) -> NDArray[np.object_]:
        cells = np.empty(len(positions), object)
        blocks = np.searchsorted(self._starts, positions, "right") - 1
        for block in np.unique(blocks).tolist():
            wanted = blocks == block
            held = pickle.loads(self._spool.record(block))
            held = held.take(positions[wanted] - self._starts[block])
            # As Python's own objects, except where those would be spelled differently.
            exact = isinstance(held, np.ndarray) and held.dtype.char in "efM"
            cells[wanted] = np.fromiter(held if exact else held.tolist(), object, len(held))
        return cells


class SpooledArray:
    """An array that grows by rows, and is indexed by a slice or an array of positions."""

    def __init__(self, dtype: DTypeLike, row: tuple[int, ...] = ()) -> None:
        self.dtype = np.dtype(dtype)
        self.shape = (0, *row)
        self.row_bytes = math.prod(row) * self.dtype.itemsize
        self._tape = _Tape()

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        for block in self.blocks():
            yield from block

    def extend(self, rows: Any) -> None:
        self._tape.write(np.asarray(rows, self.dtype).tobytes())
        self.shape = (len(self) + len(rows), *self.shape[1:])

    def blocks(self) -> Iterator[NDArray[Any]]:
        step = max(1, IN_MEMORY_BYTES // max(1, self.row_bytes))
        return (self[start : start + step] for start in range(0, len(self), step))

    def item(self, position: int) -> Any:
        return self[position : position + 1].item()

    def __getitem__(self, positions: slice | NDArray[Any]) -> NDArray[Any]:
        if isinstance(positions, slice):
            start, end, _ = positions.indices(len(self))
            return self._read([start], [end])
        rows = np.empty((len(positions), *self.shape[1:]), self.dtype)
        order = np.argsort(positions, kind="stable")
        wanted = positions[order].astype(np.int64)
        step = max(1, GATHERED_BYTES // max(PAGE_BYTES, self.row_bytes))
        for start in range(0, len(wanted), step):
            rows[order[start : start + step]] = self._gather(wanted[start : start + step])
        return rows

    def _gather(self, ascending: NDArray[np.int64]) -> NDArray[Any]:
        """Rows that lie within a page of each other are read together, with those between."""
        steps = ascending - np.append(ascending[0], ascending[:-1])
        apart = (steps - 1) * self.row_bytes > PAGE_BYTES
        breaks = np.flatnonzero(apart)
        starts, lasts = ascending[np.append(0, breaks)], ascending[np.append(breaks - 1, -1)]
        runs = self._read(starts.tolist(), (lasts + 1).tolist())
        return runs.take(np.where(apart, 1, steps).cumsum(), 0)

    def _read(self, starts: list[int], ends: list[int]) -> NDArray[Any]:
        size, read = self.row_bytes, self._tape.read
        runs = [read(start * size, end * size) for start, end in zip(starts, ends, strict=True)]
        return np.ndarray((sum(ends) - sum(starts), *self.shape[1:]), self.dtype, b"".join(runs))
