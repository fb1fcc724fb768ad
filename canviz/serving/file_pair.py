"""Write a model's file and its description, so that neither is ever beside another's."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from canviz.errors import InputError

_STAGED = ".canviz-export.partial"


def write_pair(model: Path, description: Path, contents: tuple[bytes, bytes]) -> None:
    """Replace the two files, which share a folder, with `contents`.

    An error or Ctrl-C leaves the old pair or the new. A kill may also leave a model with no
    description, and staged files, which the next export to that folder removes.
    """
    staged = [model.with_name(f".{role}{_STAGED}") for role in ("model", "description")]
    try:
        with _one_export_at_a_time(model.parent):
            _remove_staged(model.parent)
            try:
                for path, content in zip(staged, contents, strict=True):
                    _write_to_disk(path, content)
                _move_into_place(staged[0], staged[1], model, description)
            finally:
                _remove_staged(model.parent)
    except OSError as error:
        raise InputError(f"{model} could not be written: {error.strerror}.") from error


def _write_to_disk(path: Path, content: bytes) -> None:
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _move_into_place(
    new_model: Path, new_description: Path, model: Path, description: Path
) -> None:
    old_description = model.with_name(f".previous{_STAGED}")
    try:
        if description.exists():
            os.replace(description, old_description)
        os.replace(new_model, model)
        os.replace(new_description, description)
    finally:  # whichever model is in place gets its own description
        matching = old_description if new_model.exists() else new_description
        if matching.exists():
            os.replace(matching, description)


def _remove_staged(folder: Path) -> None:
    for path in folder.glob(f".*{_STAGED}"):
        path.unlink(missing_ok=True)


@contextmanager
def _one_export_at_a_time(folder: Path) -> Iterator[None]:
    """The lock is on the folder itself, so it leaves no file, and a kill releases it."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # some network file systems have no locks
                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX)
        yield
