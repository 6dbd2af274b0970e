"""A store in one SQLite file, which processes on one machine can share.

Before SQLite 3.51.3, a checkpoint on one connection that overlaps a commit on another can lose
commits or corrupt the file (sqlite.org/wal.html#walresetbug). SQLite's own write lock is released
before its checkpoint, so every writer here holds a second lock across both.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from math import inf
from operator import itemgetter
from pathlib import Path
from threading import RLock
from time import time
from typing import Any

from acclimate.errors import StoreError
from acclimate.runtime.stores.base import PATIENCE, RESERVED, Change, Key, Store
from acclimate.runtime.stores.sqlite_file import SqliteFile

APPLICATION, FORMAT = int.from_bytes(b"Accl"), 1
VARIABLES = 999  # of a statement; SQLite allows no more before 3.32
PAGE = 1000  # rows listed or swept at a time
OPENING_SWEEPS = 20  # at most, of what expired while no process had the store open
READER_MILLISECONDS = 500
VERIFIED_BYTES = 128 << 20  # a larger store would take too long to check whenever it is opened

_SETTINGS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;  -- a commit survives a power cut
PRAGMA fullfsync = ON;  -- also on macOS, where fsync stops at the drive's cache
PRAGMA secure_delete = ON;
PRAGMA cache_size = -16384;  -- kB, for the pages that a batch of keys touches
PRAGMA wal_autocheckpoint = 4000;  -- pages; a busy stream's is then copied out less often
"""
_CREATE = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS entries (
    stream TEXT NOT NULL, name TEXT NOT NULL, value BLOB NOT NULL, expires REAL,
    PRIMARY KEY (stream, name)
);
CREATE INDEX IF NOT EXISTS expiring ON entries (expires) WHERE expires IS NOT NULL;
CREATE TABLE lifetimes (
    stream TEXT PRIMARY KEY, ends REAL NOT NULL, seconds REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX ending ON lifetimes (ends);
PRAGMA application_id = {APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_LIVE = """(expires IS NULL OR expires > ?) AND NOT EXISTS
    (SELECT 1 FROM lifetimes WHERE lifetimes.stream = entries.stream AND ends <= ?)"""
_GET = f"""SELECT value FROM (VALUES {{}}) AS wanted LEFT JOIN entries
    ON stream = wanted.column1 AND name = wanted.column2 AND {_LIVE}"""
_PUT = """INSERT INTO entries VALUES {} ON CONFLICT (stream, name)
    DO UPDATE SET value = excluded.value, expires = excluded.expires"""
_SWEEP = "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries WHERE expires <= ? LIMIT ?)"
_ENDED = "SELECT stream FROM lifetimes WHERE ends <= ? LIMIT ?"
_LIFETIMES = "SELECT stream, ends, seconds FROM lifetimes WHERE stream IN (VALUES {})"


class DamagedStore(StoreError):
    """Its file does not hold what SQLite wrote."""


class SqliteStore(Store):
    def __init__(self, path: Path, *, create: bool, verify: bool = True) -> None:
        self._path = path = path.resolve()
        self.place = str(path)
        if path.is_dir():
            raise StoreError(f"{self.place} is a folder, and a store is a file")
        if not path.exists():
            if not create:
                raise StoreError(f"there is no store at {self.place}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600)  # states are personal data; SQLite gives its log the same mode
        self._threads = RLock()
        self._file = SqliteFile.shared(path)
        log = Path(f"{path}-wal")
        logged = log.exists() and log.stat().st_size > 0  # it is in use, or was left by a crash
        if logged and not self._file.uses_log():  # SQLite would apply that log to it
            raise self._damaged("it was copied over a store whose write-ahead log is still there")
        with self._using(), ExitStack() as opened:
            self._db = opened.enter_context(closing(_connect(self.place)))
            is_empty(self._db, path)  # leave no lock file beside a file that is not ours
            small = path.stat().st_size <= VERIFIED_BYTES
            if verify and small and (fault := damage(self._db, thorough=logged)):
                raise self._damaged(fault)
            # An empty database is a file lock on every system, and a killed process frees it.
            self._writers = opened.enter_context(closing(_connect(f"{self.place}-lock")))
            self._writers.execute("PRAGMA journal_mode = MEMORY")
            with self._writing():
                self._db.executescript(_SETTINGS)
                self._add_tables()
            for _ in range(OPENING_SWEEPS if verify else 0):
                before = self._db.total_changes
                self.swap([])
                if self._db.total_changes == before:
                    break
            opened.pop_all()

    def get(self, keys: Sequence[Key]) -> list[bytes | None]:
        with self._using(), self._db:
            self._db.execute("BEGIN")
            return self._values(keys, time())

    def swap(self, changes: Sequence[Change], expire: float | None = None) -> bool:
        changes = sorted(changes, key=itemgetter(0))  # so that a statement touches few pages
        with self._writing(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            now = time()
            if self._values([key for key, *_ in changes], now) != [old for _, old, *_ in changes]:
                return False
            self._db.execute(_SWEEP, (now, len(changes) + PAGE))
            self._renew(list({(stream,) for (stream, _), *_ in changes}), expire, now)
            self._paged(_PUT, [(*key, new, life and now + life) for key, _, new, life in changes])
        return True

    def entries(self, stream: str) -> dict[str, bytes]:
        query = f"SELECT name, value FROM entries WHERE stream = ? AND {_LIVE}"
        with self._using():
            return dict(self._db.execute(query, (stream, time(), time())))

    def streams(self) -> Iterator[str]:
        # Page by page, since a long read would keep the write-ahead log from being emptied.
        query = f"SELECT DISTINCT stream FROM entries WHERE stream > ? AND {_LIVE} ORDER BY stream"
        page = [RESERVED]
        while page:
            with self._using():
                rows = self._db.execute(f"{query} LIMIT {PAGE}", (page[-1], time(), time()))
                page = [stream for (stream,) in rows]
            yield from page

    def delete(self, stream: str) -> bool:
        with self._writing():
            held = bool(self.entries(stream))
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                self._remove([(stream,)])
            emptied = self._empty_the_log()
        if emptied and self._file.has_stray(stream):
            with self._writing():
                self._db.execute("VACUUM")
                emptied = self._empty_the_log()
        if not emptied:
            raise StoreError(
                f"the stream is deleted, but a reader of {self.place}, such as a backup, keeps its "
                "bytes from being erased; delete it again afterwards"
            )
        return held

    def copy_to(self, file: Path) -> None:
        with self._using():
            self._db.execute("VACUUM INTO ?", (str(file),))

    def copy_from(self, source: sqlite3.Connection) -> None:
        """Replace all that is held, in one transaction."""
        with self._writing():
            source.backup(self._db)
            self._add_tables()
            self._empty_the_log()

    def close(self) -> None:
        with self._using():
            self._db.close()  # checkpoints only if no other connection is open
            self._writers.close()
            vars(self).pop("_file", None)

    def _add_tables(self) -> None:
        if not self._db.execute("SELECT 1 FROM sqlite_master WHERE name = 'lifetimes'").fetchall():
            self._db.executescript(_CREATE)

    def _renew(self, streams: list[tuple[str]], expire: float | None, now: float) -> None:
        """Remove streams that have ended, these among them, and put off the end of these."""
        held = self._paged(_LIFETIMES, streams)
        self._remove([(stream,) for stream, ends, _ in held if ends <= now])
        self._remove(self._db.execute(_ENDED, (now, len(streams) + PAGE)).fetchall())
        if expire == inf:
            self._paged("DELETE FROM lifetimes WHERE stream IN (VALUES {})", streams)
            return
        lives = {stream: seconds for stream, ends, seconds in held if ends > now}
        lives |= {stream: expire for (stream,) in streams} if expire else {}
        rows = [(stream, now + seconds, seconds) for stream, seconds in lives.items()]
        self._paged("REPLACE INTO lifetimes VALUES {}", rows)

    def _remove(self, streams: list[tuple[str]]) -> None:
        for table in "entries", "lifetimes":
            self._paged(f"DELETE FROM {table} WHERE stream IN (VALUES {{}})", streams)

    def _empty_the_log(self) -> bool:
        """It holds old copies. Every writer waits meanwhile, so a long reader is not waited for."""
        self._db.execute(f"PRAGMA busy_timeout = {READER_MILLISECONDS}")
        try:
            return not self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            self._db.execute(f"PRAGMA busy_timeout = {int(1000 * PATIENCE)}")

    def _values(self, keys: Sequence[Key], now: float) -> list[bytes | None]:
        return [value for (value,) in self._paged(_GET, keys, now, now)]

    def _paged(self, statement: str, rows: Sequence[tuple[Any, ...]], *more: Any) -> list[Any]:
        """Run a statement on many rows at once; `executemany` would retake the GIL for each."""
        found: list[Any] = []
        size = (VARIABLES - len(more)) // len(rows[0]) if rows else 1
        for start in range(0, len(rows), size):
            page = rows[start : start + size]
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
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise self._damaged(str(error)) from error
            raise StoreError(f"cannot use the store {self.place}: {error}") from error

    def _damaged(self, cause: str) -> DamagedStore:
        return DamagedStore(
            f"the store {self.place} is damaged: {cause}. Bring back a backup with "
            "`acclimate streams restore FILE --state STORE`"
        )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._using():
            self._writers.execute("BEGIN IMMEDIATE")
            try:
                if not self._file.is_at(self._path):  # SQLite would write on
                    raise StoreError(
                        f"the store {self.place} was removed or replaced; open it again"
                    )
                yield
            finally:
                self._writers.rollback()


def is_empty(db: sqlite3.Connection, path: Path) -> bool:
    """Refuses a database that is neither empty nor a store that this release can use."""
    application, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application != APPLICATION:
        raise StoreError(f"{path} is another program's database; choose another file")
    if tables and version > FORMAT:
        raise StoreError(f"{path} has the newer format {version}; upgrade acclimate")
    return not tables


def damage(db: sqlite3.Connection, *, thorough: bool = True) -> str | None:
    """The first fault in a database. Also comparing its indexes takes ten times as long."""
    [(verdict,)] = db.execute(f"PRAGMA {'integrity' if thorough else 'quick'}_check(1)")
    return None if verdict == "ok" else verdict.splitlines()[-1]


def _connect(path: str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=PATIENCE, isolation_level=None, check_same_thread=False)
