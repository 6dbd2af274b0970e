"""Copying a SQLite store out and back, while it is in use or after a crash."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from acclimate.errors import SettingError, StoreError
from acclimate.files import replacing
from acclimate.runtime.stores import is_file
from acclimate.runtime.stores.sqlite import DamagedStore, SqliteStore, damage, is_empty


def backup(place: str, file: Path) -> None:
    """Write the store as it is at one instant. `file` appears whole, with the store's mode."""
    path = _store_path(place, file)
    if Path(f"{file.resolve()}-lock").exists():
        raise SettingError(f"{file} is a store of its own; choose another file")
    if file.exists() and file.stat().st_size:
        with suppress(DamagedStore), _opened(file):  # replace nothing but an earlier backup
            pass
    with (
        closing(SqliteStore(path, create=False)) as store,
        replacing(file, like=path, named=True) as draft,
    ):
        store.copy_to(draft)
        with _opened(draft, name=path):  # or a damaged store would replace a sound backup
            pass


def restore(place: str, file: Path) -> None:
    """Make the store hold what `file` holds. A process that has it open carries on."""
    path = _store_path(place, file)
    with _opened(file) as source:
        try:
            with closing(SqliteStore(path, create=True, verify=False)) as store:
                store.copy_from(source)
        except DamagedStore:
            if not Path(f"{path}-lock").exists():
                raise SettingError(f"{path} is not a store; remove it, or name another") from None
            with replacing(path, named=True) as draft, closing(sqlite3.connect(draft)) as copy:
                source.backup(copy)
                for suffix in "-wal", "-shm":
                    Path(f"{path}{suffix}").unlink(missing_ok=True)


def _store_path(place: str, file: Path) -> Path:
    if not is_file(place):
        raise SettingError(
            "backup and restore are for a SQLite store. For Redis, use its own snapshots "
            "(redis-cli --rdb FILE); the deployment guide has the steps"
        )
    path = Path(place).resolve()
    if file.is_dir() or str(file.resolve()) in (
        f"{path}{s}" for s in ("", "-wal", "-shm", "-lock")
    ):
        raise SettingError(f"{file} is a folder or a part of the store; choose another file")
    return path


@contextmanager
def _opened(file: Path, name: Path | None = None) -> Iterator[sqlite3.Connection]:
    """A backup that has been checked whole."""
    try:
        with closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)) as db:
            if is_empty(db, file):
                raise StoreError(f"{file} is not a backup of a store: it is empty")
            if fault := damage(db):
                raise DamagedStore(f"{name or file} is damaged, so nothing was copied: {fault}")
            yield db
    except sqlite3.Error as error:
        raise StoreError(f"cannot use {file} as a backup of a store: {error}") from error
