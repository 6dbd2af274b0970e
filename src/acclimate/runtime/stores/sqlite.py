"""A store in one SQLite file, which processes on one machine can share.

Before SQLite 3.51.3, a checkpoint on one connection that overlaps a commit on another can lose
commits or corrupt the file (sqlite.org/wal.html#walresetbug). SQLite's own write lock is released
before its checkpoint, so every writer here holds a second lock across both.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from time import time
from typing import Any

from acclimate.errors import StoreError
from acclimate.runtime.stores.base import PATIENCE, PROBE, Change, Key, Store

APPLICATION, FORMAT = int.from_bytes(b"Accl"), 1
PAGE = 1000  # rows a statement
READER_MILLISECONDS = 500

_SETTINGS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;  -- a commit survives a power cut
PRAGMA secure_delete = ON;
PRAGMA wal_autocheckpoint = 4000;  -- pages; a busy stream's is then copied out less often
"""
_CREATE = f"""
BEGIN;
CREATE TABLE entries (
    stream TEXT NOT NULL, name TEXT NOT NULL, value BLOB NOT NULL, expires REAL,
    PRIMARY KEY (stream, name)
);
CREATE INDEX expiring ON entries (expires) WHERE expires IS NOT NULL;
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_LIVE = "(expires IS NULL OR expires > ?)"
_GET = f"""SELECT value FROM (VALUES {{}}) AS wanted LEFT JOIN entries
    ON stream = wanted.column1 AND name = wanted.column2 AND {_LIVE}"""
_PUT = """INSERT INTO entries VALUES {} ON CONFLICT (stream, name)
    DO UPDATE SET value = excluded.value, expires = excluded.expires"""
_SWEEP = "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries WHERE expires <= ? LIMIT ?)"


class SqliteStore(Store):
    def __init__(self, path: Path, *, create: bool) -> None:
        self.place = str(path.resolve())
        if not path.exists():
            if not create:
                raise StoreError(f"there is no store at {self.place}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)  # states are personal data; SQLite gives its log the same mode
        self._inode = path.stat().st_ino
        self._threads = RLock()
        with self._using():
            self._db = _connect(self.place)
            try:
                self._is_empty()  # leave no lock file beside a file that is not ours
                # An empty database is a file lock on every system, and a killed process frees it.
                self._writers = _connect(f"{self.place}-lock")
            except BaseException:
                self._db.close()
                raise
            self._writers.execute("PRAGMA journal_mode = MEMORY")
        with self._writing():
            self._db.executescript(_SETTINGS)
            if self._is_empty():
                self._db.executescript(_CREATE)

    def get(self, keys: Sequence[Key]) -> list[bytes | None]:
        with self._using(), self._db:
            self._db.execute("BEGIN")
            return self._values(keys)

    def swap(self, changes: Sequence[Change]) -> bool:
        with self._writing(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            if self._values([key for key, *_ in changes]) != [old for _, old, *_ in changes]:
                return False
            now = time()
            self._db.execute(_SWEEP, (now, len(changes) + PAGE))
            self._paged(_PUT, [(*key, new, life and now + life) for key, _, new, life in changes])
        return True

    def entries(self, stream: str) -> dict[str, bytes]:
        query = f"SELECT name, value FROM entries WHERE stream = ? AND {_LIVE}"
        with self._using():
            return dict(self._db.execute(query, (stream, time())))

    def streams(self) -> Iterator[str]:
        # Page by page, since a long read would keep the write-ahead log from being emptied.
        query = f"SELECT DISTINCT stream FROM entries WHERE stream > ? AND {_LIVE} ORDER BY stream"
        page = [PROBE]
        while page:
            with self._using():
                rows = self._db.execute(f"{query} LIMIT {PAGE}", (page[-1], time()))
                page = [stream for (stream,) in rows]
            yield from page

    def delete(self, stream: str) -> bool:
        with self._writing():
            held = bool(self.entries(stream))
            self._db.execute("DELETE FROM entries WHERE stream = ?", (stream,))
            self._empty_the_log()
        return held

    def close(self) -> None:
        with self._using():
            self._db.close()  # checkpoints only if no other connection is open
            self._writers.close()

    def _empty_the_log(self) -> None:
        """It holds old copies. Every writer waits meanwhile, so a long reader is not waited for."""
        self._db.execute(f"PRAGMA busy_timeout = {READER_MILLISECONDS}")
        try:
            busy, *_ = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        finally:
            self._db.execute(f"PRAGMA busy_timeout = {int(1000 * PATIENCE)}")
        if busy:
            raise StoreError(
                f"the stream is deleted, but a reader of {self.place}, such as a backup, keeps its "
                "bytes from being erased; delete it again afterwards"
            )

    def _is_empty(self) -> bool:
        application, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != APPLICATION:
            raise StoreError(f"{self.place} is another program's database; choose another file")
        if tables and version > FORMAT:
            raise StoreError(f"{self.place} has the newer format {version}; upgrade acclimate")
        return not tables

    def _values(self, keys: Sequence[Key]) -> list[bytes | None]:
        return [value for (value,) in self._paged(_GET, keys, time())]

    def _paged(self, statement: str, rows: Sequence[tuple[Any, ...]], *more: Any) -> list[Any]:
        """Run a statement on many rows at once; `executemany` would retake the GIL for each."""
        found: list[Any] = []
        for start in range(0, len(rows), PAGE):
            page = rows[start : start + PAGE]
            marks = ",".join([f"({','.join('?' * len(page[0]))})"] * len(page))
            values = [value for row in page for value in row]
            found += self._db.execute(statement.format(marks), [*values, *more])
        return found

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self._threads:
                yield
        except sqlite3.Error as error:
            raise StoreError(f"cannot use the store {self.place}: {error}") from error

    @contextmanager
    def _writing(self) -> Iterator[None]:
        file = Path(self.place)
        if not file.exists() or file.stat().st_ino != self._inode:  # SQLite would write on
            raise StoreError(f"the store {self.place} was removed or replaced; open it again")
        with self._using():
            self._writers.execute("BEGIN IMMEDIATE")
            try:
                yield
            finally:
                self._writers.rollback()


def _connect(path: str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=PATIENCE, isolation_level=None, check_same_thread=False)
