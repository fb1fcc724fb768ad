"""Temporary folders that the next process clears away, if their own process was killed."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

_LOCK = "in-use.lock"


class Scratch:
    """A private folder in `parent`, marked as in use by a lock that dies with this process.

    Folders with the same `prefix` that no process uses any more are removed first.
    """

    def __init__(self, parent: Path, prefix: str) -> None:
        remove_abandoned(parent, prefix)
        while True:  # until it is locked, another process may take the folder for abandoned
            parent.mkdir(parents=True, exist_ok=True)
            self.path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
            self._lock = FileLock(self.path / _LOCK, timeout=0, thread_local=False)
            with suppress(Timeout):
                self._lock.acquire()
                if (self.path / _LOCK).exists():
                    return

    def remove(self) -> None:
        """Delete the folder and all that it holds."""
        self._lock.release()
        shutil.rmtree(self.path, ignore_errors=True)


def remove_abandoned(parent: Path, prefix: str) -> int:
    """Remove the scratch folders in `parent` whose process is gone. Returns how many are in use."""
    in_use = 0
    for folder in parent.glob(f"{prefix}*"):
        try:
            if folder.is_symlink() or not _is_this_users(folder):
                continue
            with FileLock(folder / _LOCK, timeout=0):
                shutil.rmtree(folder, ignore_errors=True)
            folder.rmdir()  # Windows keeps it for as long as the lock is open
        except Timeout:
            in_use += 1
        except OSError:
            continue
    return in_use


def _is_this_users(folder: Path) -> bool:
    return not hasattr(os, "getuid") or folder.stat().st_uid == os.getuid()
