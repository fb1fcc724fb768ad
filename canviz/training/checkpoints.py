"""When a model in training is saved, and what tells saved work from other work."""

import hashlib
import json
import secrets
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from canviz.data.options import DataOptions
from canviz.errors import WriteError
from canviz.ingest.options import Inputs
from canviz.nn.options import ModelOptions
from canviz.runs.destination import files_in
from canviz.runs.saved_work import SavedWork, State
from canviz.training.recipe import Recipe

SECONDS_BETWEEN = 5.0  # at least
SHARE_OF_TIME = 0.01  # at most, so a large model is saved less often
STAGE = "checkpoint"


class Checkpoints:
    """The checkpoints of the model that has `key` in `work`. `note` tells the user of `name`."""

    def __init__(self, work: SavedWork, key: str, name: str, note: Callable[[str], None]) -> None:
        self._work, self._key, self._name, self._note = work, key, name, note
        self._due, self._failing = time.monotonic() + SECONDS_BETWEEN, False

    def load(self) -> State | None:
        """The last checkpoint, if there is one."""
        return self._work.load(self._key, STAGE)

    def announce(self, step: int, steps: int) -> None:
        """Tell the user that training goes on from `step`."""
        self._note(f"Resuming {self._name} from step {step:,} of {steps:,}.")

    def is_due(self) -> bool:
        """Whether it is time for the next."""
        return time.monotonic() >= self._due

    def save(self, state: State) -> None:
        """A checkpoint is four times its model's size, so training goes on if it does not fit."""
        began = time.monotonic()
        try:
            self._work.save(self._key, STAGE, state)
        except WriteError as error:
            if not self._failing:
                self._note(f"Warning: no checkpoint of {self._name} was saved. {error}")
            self._failing = True
        now = time.monotonic()
        self._due = now + max(SECONDS_BETWEEN, (now - began) / SHARE_OF_TIME)

    def discard(self) -> None:
        """Delete the checkpoint, once something better is saved."""
        self._work.discard(self._key, STAGE)


def input_digests(inputs: Inputs, out: Path) -> dict[str, str]:
    """A digest of each input's content, by role. `out` is left out of a folder that holds it."""
    return {role: _digest(path, out) for role, path in inputs if path is not None}


def work_key(
    digests: dict[str, str], recipe: Recipe, data: DataOptions, model: ModelOptions, *more: str
) -> str:
    """A digest of all that shapes one trained model: files, options, code, and any `more`."""
    options = [part.model_dump(mode="json") for part in (recipe.read, data, model)]
    described = json.dumps([digests, recipe.seed, options, _code_version(), more], sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()[:16]


def _digest(path: Path, out: Path) -> str:
    digest = hashlib.sha256()
    try:
        if path.is_dir():
            named = {name: path / name for name in files_in(path)}
            files = {
                n: f for n, f in named.items() if not f.resolve().is_relative_to(out.resolve())
            }
        else:
            files = {"".join(path.suffixes): path}  # which may decide how it is read
        for name, file in files.items():
            if not file.is_file():
                return secrets.token_hex()
            with file.open("rb") as content:
                digest.update(
                    ascii(name).encode() + hashlib.file_digest(content, "sha256").digest()
                )
    except OSError:
        return secrets.token_hex()  # it matches nothing, and the reader says what is wrong
    return digest.hexdigest()


@cache
def _code_version() -> str:
    """Of the source itself, since a checkout changes without a new version number."""
    digest = hashlib.sha256(f"{torch.__version__} {np.__version__} {pd.__version__}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
