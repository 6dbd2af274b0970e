"""The bytes of a text file, which may be compressed or in another encoding, as UTF-8."""

import codecs
import io
import lzma
import os
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from acclimate.data.scratch import Scratch
from acclimate.errors import DataError, SettingError
from acclimate.messages import option, quoted

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
LONGEST_ROW = 1 << 20  # bytes


class TextFile:
    """Can be opened any number of times, also at once."""

    def __init__(self, source: str, path: Path, encoding: str | None) -> None:
        self._source, self._path, self._encoding = source, path, encoding
        # Arrow reads ahead on a thread, and a Python file there would abort Python's exit.
        if encoding is not None or path.suffix.lower() == ".xz":
            self._scratch = Scratch()
            self._path = self._scratch.copy(self._checked(self._recoded()))

    def open(self) -> Any:
        suffix = self._path.suffix.lower()
        if suffix == ".xz":
            return lzma.open(self._path)
        return pa.input_stream(pa.OSFile(os.fsencode(self._path)), CODECS.get(suffix))

    def head(self, count: int) -> list[str]:
        """The first lines, with surrogates for what is not UTF-8."""
        start = io.BytesIO(b"".join(self._checked(islice(self._pieces(), 2))))
        return list(
            islice(io.TextIOWrapper(start, "utf-8-sig", "surrogateescape", newline=""), count)
        )

    def ends_a_line(self) -> bool:
        last = b""
        for piece in self._pieces():
            last = piece
        return last.endswith((b"\n", b"\r"))

    def check_encoding(self) -> None:
        deque(self._decoded("utf-8"), 0)

    def undecodable(self, row: int | str) -> DataError:
        return DataError(
            f"{self._source}, row {row} is not {self._encoding or 'UTF-8'} text; name the file's "
            f"encoding with {option('encoding')}, such as cp1252 or utf-16"
        )

    def overlong(self) -> DataError:
        return DataError(
            f"{self._source} has a row of over {LONGEST_ROW >> 20} MB, "
            "or a quote that is opened and never closed"
        )

    def _pieces(self) -> Iterator[bytes]:
        with self.open() as file:
            yield from iter(partial(file.read, LONGEST_ROW), b"")

    def _checked(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            if len(piece) >= LONGEST_ROW and b"\n" not in piece and b"\r" not in piece:
                raise self.overlong()
            yield piece

    def _recoded(self) -> Iterator[bytes]:
        if self._encoding is None:
            yield from self._pieces()
            return
        try:
            io.TextIOWrapper(io.BytesIO(), self._encoding)
        except LookupError:
            raise SettingError(f"there is no encoding {quoted(self._encoding)}") from None
        yield from self._decoded(self._encoding)

    def _decoded(self, encoding: str) -> Iterator[bytes]:
        lines = 0
        try:
            for text in codecs.iterdecode(self._pieces(), encoding):
                lines += text.count("\n")
                yield text.encode()
        except UnicodeError as error:
            before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            raise self.undecodable(lines + 1 + before.count(b"\n")) from None
