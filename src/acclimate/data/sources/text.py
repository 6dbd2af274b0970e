"""A text file, which may be compressed or in another encoding, as plain UTF-8."""

import codecs
import io
import lzma
import os
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from acclimate.data.scratch import Scratch
from acclimate.errors import DataError, SettingError
from acclimate.messages import option, quoted

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".xz": None}
LONGEST_ROW, PIECE = 1 << 20, 1 << 16  # bytes


class TextFile:
    """Checked once. It then stays as it was, even if a logger goes on writing to it."""

    def __init__(self, source: str, path: Path, encoding: str | None) -> None:
        self._source, self._encoding, self._size = source, encoding or "UTF-8", 0
        # Arrow reads ahead on a thread, and a Python file there would abort Python's exit.
        self._copy = Scratch() if encoding or path.suffix.lower() in CODECS else None
        self.unfinished = b""  # what follows the end of the last line
        for content in self._recoded(path):
            self._size += len(content)
            if self._copy:
                self._copy.write(content)
            rest = content.rpartition(b"\n")[2].rpartition(b"\r")[2]
            self.unfinished = self.unfinished + rest if rest == content else rest
            if len(self.unfinished) > LONGEST_ROW:
                raise self.overlong()
        self._path = self._copy.path() if self._copy else path

    def open(self) -> Any:
        return pa.OSFile(os.fsencode(self._path)).get_stream(0, self._size)

    def head(self, count: int) -> list[str]:
        start = self.open().read(2 * LONGEST_ROW).decode("utf-8-sig", "ignore")
        return list(islice(io.StringIO(start, newline=""), count))

    def undecodable(self, row: int) -> DataError:
        return DataError(
            f"{self._source}, row {row} is not {self._encoding} text; name the file's "
            f"encoding with {option('encoding')}, such as cp1252 or utf-16"
        )

    def overlong(self) -> DataError:
        return DataError(
            f"{self._source} has a row of over {LONGEST_ROW >> 20} MB, "
            "or a quote that is opened and never closed"
        )

    def _recoded(self, path: Path) -> Iterator[bytes]:
        try:
            io.TextIOWrapper(io.BytesIO(), self._encoding)
        except LookupError:
            raise SettingError(f"there is no encoding {quoted(self._encoding)}") from None
        suffix, raw, lines = path.suffix.lower(), pa.OSFile(os.fsencode(path)), 0
        file = lzma.open(raw) if suffix == ".xz" else pa.input_stream(raw, CODECS.get(suffix))  # noqa: SIM115
        try:
            for text in codecs.iterdecode(iter(partial(file.read, PIECE), b""), self._encoding):
                yield (content := text.encode())
                lines += int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
        except UnicodeError as error:
            before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            raise self.undecodable(lines + 1 + before.count(b"\n")) from None
