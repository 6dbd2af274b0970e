"""The bytes of a file that may be compressed."""

import lzma
import os
import shutil
import weakref
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import IO, Any

import pyarrow as pa

from acclimate.data.scratch import Scratch

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
OPEN_FILES = Path("/proc/self/fd")  # where Linux lets a file without a name be opened again


class PackedFile:
    """Can be opened any number of times, also at once."""

    def __init__(self, path: Path) -> None:
        self._path = self._unpacked(path) if path.suffix.lower() == ".xz" else path

    def open(self) -> Any:
        """Never a Python file: Arrow reads ahead on a thread, which would abort Python's exit."""
        codec = CODECS.get(self._path.suffix.lower())
        return pa.input_stream(pa.OSFile(os.fsencode(self._path)), codec)

    def __contains__(self, byte: int) -> bool:
        with self.open() as file:
            return any(byte in piece for piece in _pieces(file))

    def _unpacked(self, path: Path) -> Path:
        """A plain copy of an .xz file, which Arrow cannot open."""
        with lzma.open(path) as packed:
            if OPEN_FILES.is_dir():
                self._scratch = Scratch()
                for piece in _pieces(packed):
                    self._scratch.write(piece)
                return OPEN_FILES / str(self._scratch.file.fileno())
            copy = Path(mkdtemp(), "table")
            weakref.finalize(self, shutil.rmtree, copy.parent, ignore_errors=True)
            with copy.open("wb") as plain:
                shutil.copyfileobj(packed, plain)
            return copy


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, 1 << 20), b"")
