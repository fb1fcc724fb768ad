"""The folder that a run goes to: what is in it, and moving a whole run there."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from canviz.runs.manifest import MANIFEST

WORK = ".canviz-work"
# While a folder is filled file by file, this lists the files in it that are canviz's to replace.
_JOURNAL = ".canviz-moving.json"
_LONG_NAME = 200  # bytes, of the 255 that a name may have
_SYSTEM_NAMES = ("thumbs.db", "desktop.ini", "lost+found", "@eadir", "icon\r")


def is_bystander(path: Path) -> bool:
    """Hidden files, and those that systems leave about, are never in the way and never touched."""
    return path.name.startswith(".") or path.name.lower() in _SYSTEM_NAMES


def files_in(folder: Path) -> Iterator[str]:
    """The files under `folder` that are no bystanders, by their paths from it."""
    for path in sorted(folder.iterdir()):
        if is_bystander(path):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from (f"{path.name}/{name}" for name in files_in(path))
        else:
            yield path.name


def manifest_in(folder: Path) -> bytes:
    """The manifest of the run in `folder`, which tells it from any other. Empty without one."""
    try:
        return (folder / MANIFEST).read_bytes()
    except OSError:
        return b""


def half_moved(folder: Path) -> set[str]:
    """The files that a training had begun to move in or out of `folder` when it was killed."""
    try:
        return set() if manifest_in(folder) else set(json.loads((folder / _JOURNAL).read_bytes()))
    except OSError, ValueError, TypeError:
        return set()


def work_folder(folder: Path) -> Path:
    """Where the unfinished work for `folder` is kept: beside it, or in it where it cannot move."""
    folder = folder.resolve()
    name = os.fsencode(folder.name)
    short = folder.name if len(name) <= _LONG_NAME else hashlib.sha256(name).hexdigest()
    beside, inside = folder.parent / f".{short}{WORK}", folder / WORK
    for place in (inside, beside):
        if place.is_dir():
            return place
    return inside if folder.is_dir() and not _is_movable_run(folder) else beside


def move_in(staged: Path, folder: Path) -> None:
    """Make `folder` the run at `staged`. Any run that it holds is replaced.

    A new or movable folder changes in one step. Any other is filled file by file.
    """
    if not folder.exists():
        staged.rename(folder)
        return
    if _is_movable_run(folder) and not any(map(is_bystander, folder.rglob("*"))):
        earlier = staged.with_name("earlier")
        with suppress(OSError):  # not every mount point can be told from a plain folder
            folder.rename(earlier)
        if earlier.exists():
            try:
                staged.rename(folder)
            except BaseException:
                earlier.rename(folder)
                raise
            return
    _fill(staged, folder)


def move_aside(staged: Path, folder: Path) -> Path:
    """Keep the run at `staged` under a free name like `folder`'s, and return that."""
    try:
        return _take_free_name(staged, folder.parent, folder.name)
    except OSError:  # beside a mount point is another disk, and the run stays on its own
        return _take_free_name(staged, folder if folder.is_dir() else folder.parent, "run")


def _take_free_name(staged: Path, parent: Path, name: str) -> Path:
    names = (parent / f"{name}-{number}" for number in count(2))
    return staged.rename(next(path for path in names if not os.path.lexists(path)))


def _is_movable_run(folder: Path) -> bool:
    """A mount point cannot be renamed, and a shell would be left behind in a renamed folder."""
    return (
        (folder / MANIFEST).exists()
        and not os.path.ismount(folder)
        and not Path.cwd().is_relative_to(folder)
        and os.access(folder.parent, os.W_OK)
    )


def _fill(staged: Path, folder: Path) -> None:
    """The manifest goes first and comes last, so that a mixture is never taken for a run."""
    old, new = set(files_in(folder)), set(files_in(staged))
    arrivals = folder / ".canviz-arriving"
    shutil.rmtree(arrivals, ignore_errors=True)
    try:
        # All that needs room on the folder's disk is done before the old run is touched.
        (staged / _JOURNAL).write_text(json.dumps(sorted(old | new)), "utf-8")
        shutil.move(staged, arrivals)
        for name in new:
            (folder / name).parent.mkdir(exist_ok=True)
        (arrivals / _JOURNAL).replace(folder / _JOURNAL)
        for name in (MANIFEST, *(old - new)):
            (folder / name).unlink(missing_ok=True)
        for name in (*(new - {MANIFEST}), MANIFEST):
            (arrivals / name).replace(folder / name)
        (folder / _JOURNAL).unlink()
    finally:
        shutil.rmtree(arrivals, ignore_errors=True)
