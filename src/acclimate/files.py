"""Writing a file so that readers see the old content or the new, never a part."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(target: Path, *, like: Path | None = None, named: bool = False) -> Iterator[Path]:
    """Yield the path of an empty draft, which becomes `target` if the block ends without an error.

    It gets the permissions of the file `like`, by default the one that it replaces.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    like = like or target
    draft = target.with_name(f"{target.name[:50]}.{os.urandom(4).hex()}.partial")
    try:
        draft.touch(0o600 if like.exists() else 0o666, exist_ok=False)
        yield draft
        with draft.open("rb+") as written:
            _copy_permissions(like, draft)
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    _sync_folder(target.parent)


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
