"""What SQLite does not tell about its own file. The layout is sqlite.org/fileformat2.html."""

import os
import re
from pathlib import Path
from struct import unpack_from
from threading import Lock
from weakref import WeakValueDictionary, finalize

READ_BYTES = 1 << 20
HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}  # of a page of a b-tree, by its first byte

_files: WeakValueDictionary[tuple[int, int], "SqliteFile"] = WeakValueDictionary()
_lock = Lock()


class SqliteFile:
    """Closing a file drops all the process's locks on it, SQLite's too. So stores share one."""

    def __init__(self, path: Path) -> None:
        self._identity = _identity(path)
        self._file = path.open("rb", buffering=0)
        finalize(self, self._file.close)

    @staticmethod
    def shared(path: Path) -> "SqliteFile":
        with _lock:
            identity = _identity(path)
            return _files.get(identity) or _files.setdefault(identity, SqliteFile(path))

    def is_at(self, path: Path) -> bool:
        return path.exists() and _identity(path) == self._identity

    def uses_log(self) -> bool:
        """Whether it is set to use a write-ahead log, as a store is and a backup is not."""
        return self._read(18, 1) != b"\1"

    def has_stray(self, stream: str) -> bool:
        """Whether the unused space of any page holds this id.

        `secure_delete` overwrites a row, but not the copies left where it lay before it moved.
        """
        stray = re.compile(re.escape(stream.encode()) + rb"(?!\d)")  # 12 is no copy of 123
        size = max(512, int.from_bytes(self._read(16, 2)))
        for offset in range(0, os.fstat(self._file.fileno()).st_size, READ_BYTES):
            pages = self._read(offset, READ_BYTES)
            for page in range(0, len(pages), size):
                if header := HEADER_BYTES.get(pages[page]):
                    cells, content = unpack_from(">HH", pages, page + 3)
                    if stray.search(pages, page + header + 2 * cells, page + content):
                        return True
        return False

    def _read(self, offset: int, count: int) -> bytes:
        with _lock:
            self._file.seek(offset)
            return self._file.read(count)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
