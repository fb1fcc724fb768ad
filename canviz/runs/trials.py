"""A sweep's folder: its plan, and a file for each trial that has finished."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import safetensors.numpy
from pydantic import Field, StringConstraints, ValidationError
from safetensors import SafetensorError

from canviz.analysis.rules import Rules
from canviz.arrays import Array
from canviz.data.schema import Frozen
from canviz.errors import InputError, WriteError, first_problem
from canviz.runs.destination import files_in
from canviz.runs.manifest import ModelName
from canviz.runs.writer import check_writable, write_whole

PLAN = "sweep.json"
_RULES = "rules."
_TRIAL_FILE = re.compile(r"trials/[0-9a-f]+\.safetensors")


class Trial(Frozen):
    """One model, with one option at one value, under one seed."""

    key: Annotated[str, StringConstraints(pattern="^[0-9a-f]+$")]  # a digest of all that shapes it
    model: ModelName
    option: str
    value: Any
    is_base: bool  # the value is the recipe's own
    seed: int


class Plan(Frozen):
    """All of sweep.json."""

    title: str
    trials: list[Trial]
    failed: dict[str, str] = Field(default_factory=dict)  # why, by the trial's key


@dataclass(frozen=True)
class Outcome:
    """What one finished trial measured."""

    validation_auc: Array
    label: Array  # [test cases]
    user: Array
    logit: Array
    rules: Rules | None = None  # the simple rules, on the histories that this trial had


def check_sweep_folder(folder: Path) -> None:
    """Raise InputError unless `folder` can be written, and is new, empty or a sweep's."""
    check_writable(folder)
    if not folder.exists() or (folder / PLAN).exists():
        return
    if folder.is_file() or not all(map(_TRIAL_FILE.fullmatch, files_in(folder))):
        raise InputError(f"{folder} already exists, and is not a sweep. Choose another --out.")


def write_plan(folder: Path, plan: Plan) -> None:
    """Make `plan` the one that the sweep in `folder` is read by."""
    write_whole(folder / PLAN, plan.model_dump_json(indent=1).encode())


def read_plan(folder: Path) -> Plan:
    """The plan of the sweep in `folder`. Raises InputError if there is none."""
    try:
        return Plan.model_validate_json((folder / PLAN).read_bytes())
    except OSError as error:
        raise InputError(f"{folder / PLAN} cannot be read: {error.strerror}.") from error
    except ValidationError as error:
        raise InputError(
            f"{folder / PLAN} is not a sweep's plan: {first_problem(error)}."
        ) from error


def write_outcome(folder: Path, key: str, outcome: Outcome) -> None:
    """Store what the trial `key` of the sweep in `folder` measured."""
    try:
        _file(folder, key).parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WriteError.of(folder, error) from error
    arrays = {name: array for name, array in vars(outcome).items() if name != "rules"}
    if outcome.rules:
        arrays |= {_RULES + name: array for name, array in outcome.rules.arrays().items()}
    write_whole(_file(folder, key), safetensors.numpy.save(arrays))


def read_outcome(folder: Path, key: str) -> Outcome | None:
    """None if the trial has yet to be run, or its file is damaged and it must be run again."""
    try:
        arrays = safetensors.numpy.load(_file(folder, key).read_bytes())
        rules = {n.removeprefix(_RULES): arrays.pop(n) for n in [*arrays] if n.startswith(_RULES)}
        return Outcome(**arrays, rules=Rules.from_arrays(rules))
    except OSError, SafetensorError, TypeError:
        return None


def _file(folder: Path, key: str) -> Path:
    return folder / "trials" / f"{key}.safetensors"
