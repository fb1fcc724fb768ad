"""What every way of bringing a model has in common, and a run with such models in it."""

import runpy
import sys
import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from canviz.adapters.names import MAX_LENGTH, is_model_name
from canviz.errors import InputError
from canviz.runs.run import ModelInfo, Run


class Adapter(ABC):
    """A way to bring models that canviz did not train."""

    @abstractmethod
    def run_of_rows(self, output: str = "") -> Run | None:
        """Its rows as a run with no models, if it has rows, with the label of one of `outputs`."""

    def outputs(self) -> list[str]:
        """The names of its model's outputs, if there are several."""
        return []

    @abstractmethod
    def models(self, run: Run) -> dict[str, ModelInfo]:
        """Its models on that run's cases, checked."""


def with_adapters(run: Run, adapters: Iterable[Adapter]) -> Run:
    """The `run`, with the models of `adapters` beside those that it has."""
    models = dict(run.models)
    for adapter in adapters:
        for name, info in adapter.models(run).items():
            if not is_model_name(name):
                raise InputError(
                    f"The model name {name!r} may hold only letters and digits, with single "
                    f"hyphens or underscores between them, and be up to {MAX_LENGTH} long."
                )
            if name.lower() in map(str.lower, models):
                raise InputError(f"There are two models called {name!r}. Give one another name.")
            models[name] = info
    return replace(run, models=models)


def adapters_in(path: Path) -> list[Adapter]:
    """Run a Python file that the user named, and take the adapters among its global names."""
    if path.suffix != ".py" or not path.is_file():
        raise InputError(f"The adapter {path} should be a .py file that exists.")
    sys.path.insert(0, str(path.resolve().parent))  # as for any script: its neighbours import
    try:
        names = runpy.run_path(str(path), run_name="canviz_adapter")
    except InputError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise InputError(f"{path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
    found = {
        id(entry): entry
        for value in names.values()
        for entry in (value if isinstance(value, list | tuple) else [value])
        if isinstance(entry, Adapter)
    }
    if not found:
        raise InputError(f"{path} makes no adapter. End it with: adapter = canviz.adapt(...)")
    return list(found.values())
