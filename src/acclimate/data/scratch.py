"""Anonymous temporary files, for what is too large for memory. Not even a kill leaves one."""

import tempfile
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from acclimate.errors import AcclimateError


class Scratch:
    """A file that is gone with this object. A full disk is named, and not blamed on the input."""

    def __init__(self) -> None:
        try:
            self.file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        except OSError as error:
            raise _unwritable(error) from None
        weakref.finalize(self, _discard, self.file)

    def write(self, content: bytes | bytearray) -> None:
        try:
            self.file.write(content)
            self.file.flush()
        except OSError as error:
            raise _unwritable(error) from None


def on_disk(
    parts: Iterable[NDArray[Any]], dtype: DTypeLike, shape: tuple[int, ...]
) -> NDArray[Any]:
    """Arrays end to end in a mapped file. It is written first, or a full disk would be a crash."""
    scratch = Scratch()
    for part in parts:
        scratch.write(part.tobytes())
    return np.memmap(scratch.file, dtype, "r+", shape=shape)  # the mapping outlives the handle


def _unwritable(error: OSError) -> AcclimateError:
    return AcclimateError(
        f"cannot write a temporary file: {error.strerror}; point TMPDIR at a disk with room"
    )


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing tries a failed write again
        file.close()
