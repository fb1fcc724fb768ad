"""A sweep: each listed option varied alone, from the recipe's own values, under several seeds."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from canviz.architecture import option_applies
from canviz.data.options import DataOptions
from canviz.data.splits import Splits
from canviz.errors import InputError, first_problem
from canviz.ingest.load import load
from canviz.ingest.options import Inputs
from canviz.model import score_cases
from canviz.nn.loaded import LoadedRanker
from canviz.progress import Progress, silent
from canviz.runs.trials import Outcome, Plan, Trial, read_outcome, write_outcome, write_plan
from canviz.training.loop import choose_device, fit
from canviz.training.recipe import ModelRecipe, Recipe

SEEDS = [0, 1, 2]
# Any other option of [data] changes which cases are tested, and then scores cannot be compared.
DATA_OPTIONS = ("history", "one_sequence", "user_id", "min_count", "max_train_cases")


@dataclass(frozen=True)
class _Setting:
    data: DataOptions
    model: ModelRecipe


def run_sweep(inputs: Inputs, recipe: Recipe, out: Path, progress: Progress = silent) -> None:
    """Trials that `out` already holds, for the same files and options, are not run again."""
    device, source = choose_device(recipe.device), _digests(inputs)
    trials, settings = [], {}
    for name, option, value, setting in _variations(recipe):
        for seed in _seeds(recipe):
            seeded = _Setting(setting.data, setting.model.model_copy(update={"seed": seed}))
            key = _key(source, recipe, seeded)
            base = setting == _Setting(recipe.data, recipe.models[name])
            trials.append(
                Trial(key=key, model=name, option=option, value=value, is_base=base, seed=seed)
            )
            settings[key] = seeded
    write_plan(out, Plan(title=recipe.title or inputs.data.name, trials=trials))

    waiting: dict[str, list[str]] = {}  # by data options, so that each is loaded once
    for key, setting in settings.items():
        if read_outcome(out, key) is None:
            waiting.setdefault(setting.data.model_dump_json(), []).append(key)
    done = len(settings) - sum(map(len, waiting.values()))
    for keys in waiting.values():
        splits = load(inputs, recipe.read, settings[keys[0]].data, recipe.seed, progress).splits
        for key in keys:
            done += 1
            task = f"Trial {done} of {len(settings)}"
            fitted = fit(
                splits.train,
                splits.validation,
                settings[key].model,
                recipe.seed,
                device,
                lambda share, _, task=task: progress(task, share),  # type: ignore[misc]
            )
            write_outcome(
                out, key, _outcome(LoadedRanker(fitted.ranker), fitted.validation_auc, splits)
            )


def _outcome(model: LoadedRanker, validation_auc: float, splits: Splits) -> Outcome:
    cases = splits.test.cases
    return Outcome(
        np.array(validation_auc),
        cases.label[cases.measured],
        cases.user_code[cases.measured].astype(np.int32),
        score_cases(model, splits.test, cases.measured),
    )


def _seeds(recipe: Recipe) -> list[int]:
    seeds = recipe.sweep.get("seeds", SEEDS)
    if not isinstance(seeds, list) or not seeds or any(type(s) is not int or s < 0 for s in seeds):
        raise InputError("sweep.seeds takes a list of whole numbers, such as [0, 1, 2].")
    return list(dict.fromkeys(seeds))


def _variations(recipe: Recipe) -> Iterator[tuple[str, str, Any, _Setting]]:
    """Each model as it is, then with each listed value. `[sweep.NAME]` is for one model."""
    if not recipe.sweep:
        raise InputError("The recipe has no [sweep] table. List values there: heads = [1, 2, 4].")
    shared = {k: v for k, v in recipe.sweep.items() if k != "seeds" and k not in recipe.models}
    for name, model in recipe.models.items():
        base, own = _Setting(recipe.data, model), recipe.sweep.get(name, {})
        yield name, "", None, base
        if not isinstance(own, dict):
            raise InputError(f"sweep.{name} is a model: its options go under [sweep.{name}].")
        for option, values in (shared | own).items():
            if not isinstance(values, list) or option == "seed":
                raise InputError(f"sweep.{option} should be an option with a list of values.")
            if option_applies(option, model.kind):
                settings = [_varied(base, option, value) for value in values]
                if base not in settings:
                    holder = recipe.data if option in DATA_OPTIONS else model
                    values, settings = [*values, getattr(holder, option)], [*settings, base]
                for value, setting in zip(values, settings, strict=True):
                    yield name, option, value, setting


def _varied(base: _Setting, option: str, value: Any) -> _Setting:
    try:
        if option in DATA_OPTIONS:
            return _Setting(DataOptions(**base.data.model_dump() | {option: value}), base.model)
        if option in DataOptions.model_fields:
            raise InputError(f"sweep.{option} cannot be varied: it changes the test cases.")
        return _Setting(base.data, ModelRecipe(**base.model.model_dump() | {option: value}))
    except ValidationError as error:
        raise InputError(f"sweep.{option} = {value}: {first_problem(error)}.") from error


def _digests(inputs: Inputs) -> dict[str, str]:
    digests = {}
    for role, path in inputs:
        if path is not None:
            try:
                with path.open("rb") as file:
                    digests[role] = hashlib.file_digest(file, "sha256").hexdigest()
            except OSError as error:
                raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    return digests


def _key(source: dict[str, str], recipe: Recipe, setting: _Setting) -> str:
    options = [part.model_dump(mode="json") for part in (recipe.read, setting.data, setting.model)]
    described = json.dumps([source, recipe.seed, options], sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()[:16]
