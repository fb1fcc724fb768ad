"""A sweep: each listed option varied alone, from the recipe's own values, under several seeds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError

from canviz.analysis.rules import Rules, rule_scores
from canviz.data.options import DataOptions
from canviz.data.splits import Splits
from canviz.errors import InputError, WriteError, first_problem
from canviz.ingest.load import load
from canviz.ingest.options import Inputs
from canviz.model import score_cases
from canviz.nn.loaded import LoadedRanker
from canviz.nn.models import belongs_elsewhere, model_options
from canviz.nn.options import ModelOptions
from canviz.progress import Progress, silent
from canviz.runs.destination import WORK
from canviz.runs.saved_work import SavedWork
from canviz.runs.trials import (
    Outcome,
    Plan,
    Trial,
    check_sweep_folder,
    read_outcome,
    write_outcome,
    write_plan,
)
from canviz.training.checkpoints import Checkpoints, input_digests, work_key
from canviz.training.checks import (
    DIVERGED,
    NOT_THE_MODELS_FAULT,
    choose_device,
    require_trainable,
    why_it_failed,
)
from canviz.training.loop import fit
from canviz.training.recipe import Recipe, idle_options

SEEDS = [0, 1, 2]
# Any other option of [data] changes which cases are tested, and then scores cannot be compared.
DATA_OPTIONS = ("history", "one_sequence", "user_id", "min_count", "max_train_cases")


@dataclass(frozen=True)
class _Setting:
    data: DataOptions
    model: ModelOptions


def run_sweep(
    inputs: Inputs,
    recipe: Recipe,
    out: Path,
    progress: Progress = silent,
    note: Callable[[str], None] = lambda text: None,
) -> list[str]:
    """Run the trials of the `recipe`'s sweep on the files `inputs`, into the folder `out`.

    Trials that `out` holds, for the same files, options and code, are not run again. `note` is
    told of resumed work and of failures. Returns a sentence or two on each trial that failed.
    """
    check_sweep_folder(out)
    device = choose_device(recipe.device)
    trials, settings = _trials(recipe, input_digests(inputs, out))
    for warning in recipe.warnings:
        note(warning)
    for name, model in recipe.models.items():
        for warning in idle_options(f"sweep.{name}", recipe.sweep.get(name, {}), model.kind):
            note(warning)
    plan = Plan(title=recipe.title or inputs.data.name, trials=trials)
    sweep = _Sweep(inputs, recipe, out, device, plan, settings, progress, note)
    try:
        return sweep.run()
    except WriteError as error:
        raise WriteError(f"{error} Run the sweep again to resume.") from error
    except KeyboardInterrupt, SystemExit:
        note("Stopped. Run the sweep again to resume.")
        raise


@dataclass
class _Sweep:
    inputs: Inputs
    recipe: Recipe
    out: Path
    device: torch.device
    plan: Plan
    settings: dict[str, _Setting]  # by key
    progress: Progress
    note: Callable[[str], None]

    def __post_init__(self) -> None:
        self.waiting = [key for key in self.settings if read_outcome(self.out, key) is None]
        self.failed: dict[str, str] = {}
        self.done = len(self.settings) - len(self.waiting)
        self._loaded: tuple[DataOptions, Splits] | None = None

    def run(self) -> list[str]:
        if self.done:
            self.note(f"Resuming: {self.done} of {len(self.settings)} trials are already finished.")
        # Trials with the same data options go together, so that the files are read once for them.
        data = [self.settings[key].data for key in self.waiting]
        self.waiting.sort(key=lambda key: data.index(self.settings[key].data))
        for key in self.waiting:
            if (setting := self.settings[key]).data == data[0]:
                train = self._splits(setting.data).train
                require_trainable(self._name(key), train, setting.model, self.device)
        with SavedWork(self.out / WORK) as work:
            for key in self.waiting:
                self._try(key, work)
            sentences = [self._failure(key) for key in self.failed]
            if len(self.failed) == len(self.settings):
                raise InputError(f"No trial finished. {sentences[0]}")
            self._write_plan()
            work.clear(self.settings)
        return sentences

    def _try(self, key: str, work: SavedWork) -> None:
        self.done += 1
        checkpoints = Checkpoints(work, key, f"trial {self.done}", self.note)
        try:
            outcome = self._train(self.settings[key], checkpoints)
        except NOT_THE_MODELS_FAULT:
            raise
        except Exception as error:
            self.failed[key] = why_it_failed(error)
            self.note(self._failure(key))
            return
        write_outcome(self.out, key, outcome)
        checkpoints.discard()
        self._write_plan()  # not sooner, or a mistaken command would unsettle a finished sweep

    def _train(self, setting: _Setting, checkpoints: Checkpoints) -> Outcome:
        splits, task = self._splits(setting.data), f"Trial {self.done} of {len(self.settings)}"
        fitted = fit(
            splits.train,
            splits.validation,
            setting.model,
            self.recipe.seed,
            self.device,
            lambda share, _: self.progress(task, share),
            checkpoints,
        )
        cases = splits.test.cases
        logit = score_cases(LoadedRanker(fitted.ranker), splits.test, cases.measured)
        if not np.isfinite(logit).all():
            raise InputError(DIVERGED)
        return Outcome(
            np.array(fitted.validation_auc),
            cases.label[cases.measured],
            cases.user_code[cases.measured].astype(np.int32),
            logit,
            Rules.measure(cases, rule_scores(splits.test, trained=True)),
        )

    def _splits(self, data: DataOptions) -> Splits:
        if self._loaded is None or self._loaded[0] != data:
            self._loaded, recipe = None, self.recipe  # two sets of cases may not fit in memory
            loaded = load(self.inputs, recipe.read, data, recipe.seed, self.progress)
            self._loaded = data, loaded.splits
        return self._loaded[1]

    def _write_plan(self) -> None:
        write_plan(self.out, self.plan.model_copy(update={"failed": self.failed}))

    def _name(self, key: str) -> str:
        trial = next(trial for trial in self.plan.trials if trial.key == key)
        return f"{trial.model} with {trial.option} = {trial.value}" if trial.option else trial.model

    def _failure(self, key: str) -> str:
        seed = self.settings[key].model.seed
        return f"The trial of {self._name(key)} failed under seed {seed}. {self.failed[key]}"


def _trials(recipe: Recipe, digests: dict[str, str]) -> tuple[list[Trial], dict[str, _Setting]]:
    """Every trial, and the setting of each distinct one by its key."""
    trials, settings = [], {}
    for name, option, value, setting in _variations(recipe):
        for seed in _seeds(recipe):
            seeded = _Setting(setting.data, setting.model.model_copy(update={"seed": seed}))
            key = work_key(digests, recipe, seeded.data, seeded.model)
            base = setting == _Setting(recipe.data, recipe.models[name])
            trials.append(
                Trial(key=key, model=name, option=option, value=value, is_base=base, seed=seed)
            )
            settings[key] = seeded
    return trials, settings


def _seeds(recipe: Recipe) -> list[int]:
    seeds = recipe.sweep.get("seeds", SEEDS)
    if (
        not isinstance(seeds, list)
        or not seeds
        or any(type(s) is not int or not 0 <= s < 2**32 for s in seeds)
    ):
        raise InputError(
            "sweep.seeds takes a list of whole numbers from 0 to 4294967295, such as [0, 1, 2]."
        )
    return list(dict.fromkeys(seeds))


def _variations(recipe: Recipe) -> Iterator[tuple[str, str, Any, _Setting]]:
    """Each model as it is, then with each listed value. `[sweep.NAME]` is for one model."""
    if not recipe.sweep:
        raise InputError("The recipe has no [sweep] table. List values there: heads = [1, 2, 4].")
    shared = {k: v for k, v in recipe.sweep.items() if k != "seeds" and k not in recipe.models}
    for name, model in recipe.models.items():
        base, particular = _Setting(recipe.data, model), recipe.sweep.get(name, {})
        yield name, "", None, base
        if not isinstance(particular, dict):
            raise InputError(f"sweep.{name} is a model: its options go under [sweep.{name}].")
        for option, values in (shared | particular).items():
            if not isinstance(values, list) or option == "seed":
                raise InputError(f"sweep.{option} should be an option with a list of values.")
            if not belongs_elsewhere(option, model.kind):
                settings = [_varied(base, option, value) for value in values]
                if base not in settings:
                    holder = recipe.data if option in DATA_OPTIONS else model
                    values, settings = [*values, getattr(holder, option)], [*settings, base]
                for place, (value, setting) in enumerate(zip(values, settings, strict=True)):
                    if setting not in settings[:place]:  # or its seeds would count twice
                        yield name, option, value, setting


def _varied(base: _Setting, option: str, value: Any) -> _Setting:
    try:
        if option in DATA_OPTIONS:
            return _Setting(DataOptions(**base.data.model_dump() | {option: value}), base.model)
        if option in DataOptions.model_fields:
            raise InputError(f"sweep.{option} cannot be varied: it changes the test cases.")
        return _Setting(base.data, model_options(base.model.model_dump() | {option: value}))
    except ValidationError as error:
        raise InputError(f"sweep.{option} = {value}: {first_problem(error)}.") from error
    except ValueError as error:
        raise InputError(f"sweep.{option} = {value}: {error}.") from error
