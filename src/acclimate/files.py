"""Writing a file so that readers see the old content or the new, never a part."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

OPEN_FILES = Path("/proc/self/fd")


@contextmanager
def replacing(target: Path, *, like: Path | None = None, named: bool = False) -> Iterator[Path]:
    """Yield the path of an empty draft, which becomes `target` if the block ends without an error.

    It gets the permissions of the file `like`, by default the one that it replaces. Where the
    system allows, the draft has no name in its folder, so that even a kill leaves nothing behind.
    Ask for a `named` one if the writer needs to do more than open it, as SQLite does.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    like = like or target
    draft = target.with_name(f"{target.name[:50]}.{os.urandom(4).hex()}.partial")
    try:
        with _creating(draft, 0o600 if like.exists() else 0o666, named) as path:
            yield path
        with draft.open("rb+") as written:
            _copy_permissions(like, draft)
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    _sync_folder(target.parent)


@contextmanager
def _creating(draft: Path, mode: int, named: bool) -> Iterator[Path]:
    """Yield a path to a new file, which by the end of the block is named `draft`."""
    unnamed = None
    if sys.platform == "linux" and not named and OPEN_FILES.is_dir():
        with suppress(OSError):  # not every file system can
            unnamed = os.open(draft.parent, os.O_TMPFILE | os.O_WRONLY, mode)
    if unnamed is None:
        draft.touch(mode, exist_ok=False)
        yield draft
        return
    try:
        yield (path := OPEN_FILES / str(unnamed))
        os.fsync(unnamed)  # the slow part, while a kill still leaves nothing
        # Given any descriptor, Python asks the system to follow the link in /proc.
        os.link(path, draft, src_dir_fd=unnamed)
    finally:
        os.close(unnamed)


def _copy_permissions(source: Path, draft: Path) -> None:
    with suppress(FileNotFoundError, PermissionError):
        shutil.copymode(source, draft)
        if sys.platform != "win32":  # the group first, since only root may change the owner
            os.chown(draft, -1, source.stat().st_gid)
            os.chown(draft, source.stat().st_uid, -1)


def _sync_folder(folder: Path) -> None:
    """Make a rename last through a loss of power. Windows and some network disks cannot."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
