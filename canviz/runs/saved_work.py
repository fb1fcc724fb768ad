"""What training has finished so far, kept until its run is whole."""

import json
import os
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from canviz.arrays import Array
from canviz.errors import WriteError
from canviz.runs.scratch import Scratch, remove_abandoned

State = dict[str, Any]
"""What JSON can hold, and NumPy's arrays and numbers at any depth."""

_SCRATCH = "writing-"
_SUFFIX = ".safetensors"


class SavedWork:
    """The states in `folder`, each under a key that digests all that shapes it, and a stage.

    Several trainings may share the folder. A state is replaced whole or not at all, and two that
    have one key are of the same computation, so either will do.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __enter__(self) -> Self:
        try:
            self._scratch = Scratch(self.folder, _SCRATCH)
        except OSError as error:
            raise WriteError.of(self.folder, error) from error
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.remove()
        with suppress(OSError):
            self.folder.rmdir()  # unless it holds something

    @property
    def scratch(self) -> Path:
        """A folder for this process's half-written files, on the same disk."""
        return self._scratch.path

    def saved_keys(self) -> set[str]:
        """The keys under which something is saved."""
        return {path.name.partition(".")[0] for path in self.folder.glob(f"*{_SUFFIX}")}

    def save(self, key: str, stage: str, state: State) -> None:
        """Store `state` durably. Raises WriteError, and keeps the earlier one, if it cannot."""
        path = self._file(key, stage)
        draft = self.scratch / path.name
        try:
            self.scratch.mkdir(parents=True, exist_ok=True)
            safetensors.numpy.save_file(_packed(state), draft)
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        except (OSError, SafetensorError) as error:
            with suppress(OSError):
                draft.unlink()
            raise WriteError.of(self.folder, error) from error

    def load(self, key: str, stage: str) -> State | None:
        """The state as it was saved, or None if there is none or its file is damaged."""
        try:
            return _unpacked(safetensors.numpy.load_file(self._file(key, stage)))
        except OSError, SafetensorError, KeyError, ValueError, TypeError:
            return None

    def discard(self, key: str, stage: str = "*") -> None:
        """Delete one stage of `key`, or all."""
        for path in self.folder.glob(self._file(key, stage).name):
            with suppress(OSError):
                path.unlink()

    def clear(self, keys: Collection[str]) -> None:
        """Delete everything; or only `keys`, while another training uses the folder."""
        alone = remove_abandoned(self.folder, _SCRATCH) <= 1
        for key in self.saved_keys() if alone else keys:
            self.discard(key)

    def _file(self, key: str, stage: str) -> Path:
        return self.folder / f"{key}.{stage}{_SUFFIX}"


def _packed(state: State) -> dict[str, Array]:
    """The arrays by number, the rest as JSON that refers to them, and a checksum of both."""
    arrays: dict[str, Array] = {}

    def set_aside(value: Array | np.generic) -> dict[str, str]:
        name = str(len(arrays))
        arrays[name] = np.asarray(value, order="C")
        return {"$array" if isinstance(value, np.ndarray) else "$number": name}

    text = json.dumps(state, default=set_aside)
    arrays["json"] = np.frombuffer(text.encode(), np.uint8)
    return arrays | {"checksum": np.array(_checksum(arrays), np.int64)}


def _unpacked(arrays: dict[str, Array]) -> State:
    if arrays.pop("checksum") != _checksum(arrays):
        raise ValueError("the checksum differs")

    def put_back(entry: dict[str, Any]) -> Any:
        if "$number" in entry:
            return arrays[entry["$number"]][()]
        return arrays[entry["$array"]] if "$array" in entry else entry

    state: State = json.loads(arrays["json"].tobytes(), object_hook=put_back)
    return state


def _checksum(arrays: dict[str, Array]) -> int:
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return checksum
