"""Write a run beside its destination, and move it into place only when it is whole."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from canviz.errors import InputError
from canviz.runs.manifest import MANIFEST, Manifest


def parquet_bytes(table: pd.DataFrame) -> bytes:
    """Categorical columns are stored as plain text, without the values that no row has."""
    texts = dict.fromkeys(table.select_dtypes(["category", "object", "str"]), "str")
    lists = [name for name in texts if table[name].map(pd.api.types.is_list_like).any()]
    kinds = {name: kind for name, kind in texts.items() if name not in lists}
    return bytes(
        table.astype(kinds).to_parquet(index=False, compression="zstd", compression_level=9)
    )


def check_destination(folder: Path, overwrite: bool) -> None:
    """Refuse before any work is done."""
    parent = next(path for path in folder.absolute().parents if path.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"{folder} cannot be written: {parent} is not a writable folder.")
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if not overwrite:
        raise InputError(f"{folder} already exists. Choose another --out, or pass --overwrite.")
    try:
        own = {MANIFEST, *json.loads((folder / MANIFEST).read_bytes())["files"]}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} is not a run, so it will not be overwritten.") from error
    for path in folder.rglob("*"):
        if path.is_file() and path.relative_to(folder).as_posix() not in own:
            raise InputError(f"{path} is not part of the run. Move it away before overwriting.")


def write_run(
    folder: Path, manifest: Manifest, files: Iterable[tuple[str, bytes]], overwrite: bool = False
) -> None:
    target = folder.resolve()
    staging = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    previous = staging.with_name(f"{target.name}.{uuid.uuid4().hex[:8]}.previous")
    try:
        digests = {}
        for name, content in files:
            _write_through(staging / name, content)
            digests[name] = hashlib.sha256(content).hexdigest()
        complete = manifest.model_copy(update={"files": digests})
        _write_through(staging / MANIFEST, complete.model_dump_json(indent=1).encode() + b"\n")
        check_destination(folder, overwrite)
        if target.exists():
            target.rename(previous)
        staging.rename(target)
    except OSError as error:
        raise InputError(f"{folder} could not be written: {error.strerror}.") from error
    finally:
        if previous.exists() and not target.exists():
            previous.rename(target)
        for leftover in (staging, previous):
            shutil.rmtree(leftover, ignore_errors=True)


def check_output(path: Path, overwrite: bool, signature: str | None = None) -> None:
    """An earlier output of the same command, known by its `signature`, may be replaced unasked."""
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise InputError(f"{path} cannot be written: give a file name in a folder that exists.")
    if path.exists() and not overwrite:
        with path.open("rb") as file:
            head = file.read(2**16)
        if head and (signature is None or signature.encode() not in head):
            raise InputError(f"{path} already exists. Choose another --out, or pass --overwrite.")


def write_whole(path: Path, content: bytes) -> None:
    """All of it or nothing."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        partial.write_bytes(content)
        os.replace(partial, path)
    except OSError as error:
        raise InputError(f"{path} could not be written: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


def _write_through(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
