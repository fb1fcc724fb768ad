"""Write a run or a file, whole or not at all."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pandas as pd
from filelock import FileLock

from canviz.errors import InputError, WriteError
from canviz.interrupts import postponed
from canviz.runs import destination
from canviz.runs.manifest import MANIFEST, Manifest
from canviz.runs.saved_work import SavedWork


def parquet_bytes(table: pd.DataFrame) -> bytes:
    """Categorical columns are stored as plain text, without the values that no row has."""
    texts = dict.fromkeys(table.select_dtypes(["category", "object", "str"]), "str")
    lists = [name for name in texts if table[name].map(pd.api.types.is_list_like).any()]
    kinds = {name: kind for name, kind in texts.items() if name not in lists}
    return bytes(
        table.astype(kinds).to_parquet(index=False, compression="zstd", compression_level=9)
    )


def check_destination(folder: Path, overwrite: bool) -> None:
    """Raise InputError, before any work is done, unless a run may be written to `folder`.

    It must be new or empty or, with `overwrite`, hold a run and nothing else.
    """
    check_writable(folder)
    if not folder.exists():
        return
    found = set(destination.files_in(folder)) if folder.is_dir() else {folder.name}
    if found <= destination.half_moved(folder):
        return
    if not overwrite:
        raise InputError(f"{folder} already exists. Choose another --out, or pass --overwrite.")
    try:
        listed = {MANIFEST, *json.loads(destination.manifest_in(folder))["files"]}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} is not a run, so it will not be overwritten.") from error
    if foreign := found - listed:
        raise InputError(
            f"{folder / min(foreign)} is not part of the run. Move it away before overwriting."
        )


def check_writable(folder: Path) -> None:
    """Raise InputError unless files can be made in `folder`, which need not exist yet."""
    for path in (folder, *folder.absolute().parents):
        try:
            path.stat()
        except FileNotFoundError, NotADirectoryError:
            continue
        except OSError as error:
            raise InputError(f"{folder} cannot be written: {error.strerror}.") from error
        if path == folder and not path.is_dir():
            continue  # a file in the way is for the caller to name
        if not path.is_dir() or not os.access(path, os.W_OK | os.X_OK):
            raise InputError(f"{folder} cannot be written: {path} is not a writable folder.")
        return


def write_run(
    folder: Path,
    manifest: Manifest,
    files: Iterable[tuple[str, bytes]],
    overwrite: bool = False,
    earlier: bytes | None = None,
) -> Path:
    """Write a run of `manifest` and the named `files`, and return where it is.

    That is `folder`, unless something that may not be replaced has appeared there: then the run
    takes a free name nearby. With `overwrite`, only the run whose manifest is `earlier` is
    replaced, if that is given.
    """
    target = folder.resolve()
    with SavedWork(destination.work_folder(target)) as work:
        staged, turn = work.scratch / "run", work.folder / "moving.lock"
        try:
            digests = {}
            for name, content in files:
                (staged / name).parent.mkdir(parents=True, exist_ok=True)
                _write_through(staged / name, content)
                digests[name] = hashlib.sha256(content).hexdigest()
            complete = manifest.model_copy(update={"files": digests})
            _write_through(staged / MANIFEST, complete.model_dump_json(indent=1).encode() + b"\n")
            with FileLock(turn), postponed():
                unchanged = earlier in (None, destination.manifest_in(target))
                if not _is_free(target, overwrite and unchanged):
                    return destination.move_aside(staged, target)
                destination.move_in(staged, target)
                return folder
        except OSError as error:
            raise WriteError.of(folder, error) from error
        finally:
            with suppress(OSError):
                turn.unlink()


def check_output(path: Path, overwrite: bool, signature: str | None = None) -> None:
    """Raise InputError, before any work is done, unless a file may be written to `path`.

    An earlier output of the same command, known by its `signature`, may be replaced unasked. Any
    other file needs `overwrite`.
    """
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()  # `exists` would take a name that is too long for a free one
        if (path.exists() and not path.is_file()) or not path.absolute().parent.is_dir():
            raise InputError(f"{path} cannot be written: give a file name in a folder that exists.")
        if not os.access(parent := path.resolve().parent, os.W_OK):
            raise InputError(f"{path} cannot be written: {parent} is not a writable folder.")
        if overwrite or not path.exists():
            return
        with path.open("rb") as file:
            head = file.read(2**16)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error
    if head and (signature is None or signature.encode() not in head):
        raise InputError(f"{path} already exists. Choose another --out, or pass --overwrite.")


def write_whole(path: Path, content: bytes) -> None:
    """Write all of `content` to `path`, or raise WriteError and leave `path` as it was.

    What a killed process left of an earlier attempt is removed.
    """
    target = Path(os.path.realpath(path))
    stem = f".{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:8]}."
    partial = target.with_name(f"{stem}{uuid.uuid4().hex[:8]}.partial")
    try:
        _write_through(partial, content)
        try:
            os.replace(partial, target)
        except FileNotFoundError:
            if not target.exists():  # or else a writer beside this one finished, and tidied up
                raise
        for leftover in target.parent.glob(f"{stem}*.partial"):
            with suppress(OSError):
                leftover.unlink()
    except OSError as error:
        raise WriteError.of(path, error) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def _is_free(folder: Path, overwrite: bool) -> bool:
    try:
        check_destination(folder, overwrite)
    except InputError:
        return False
    return True


def _write_through(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
