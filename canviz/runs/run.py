"""An opened run: cases, and the models on them. No torch is imported until one is asked for."""

import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from canviz.anatomy import Anatomy
from canviz.arrays import Array
from canviz.data.batch import Dataset
from canviz.errors import InputError
from canviz.model import Model
from canviz.runs.manifest import About, Metrics


@dataclass(frozen=True)
class Member:
    """One of a run's models, and what is known of it without running it."""

    anatomy: Anatomy
    logits: Array  # [cases]
    metrics: Metrics
    load: Callable[[], Model]
    parameters: int | None = None
    recipe: dict[str, Any] = field(default_factory=dict)  # empty unless canviz trained it
    training_seconds: float | None = None
    best_step: int | None = None
    validation_auc: float | None = None
    records: Callable[[], pd.DataFrame] = pd.DataFrame  # readings taken in training
    nan_tensors: Callable[[], list[str]] = list
    known_items: Array | None = None  # [items]: which it can be given, if not all


@dataclass
class Run:
    about: About
    data: Dataset
    members: Mapping[str, Member]
    users: Callable[[], pd.DataFrame] = pd.DataFrame
    zipped: Callable[[], bytes] | None = None  # its folder, if it has one
    stored: Callable[..., dict[str, Array]] = lambda key, *models: {}  # a summary's arrays
    slices: Callable[[], pd.DataFrame | None] = lambda: None

    def __post_init__(self) -> None:
        self.logits = {name: member.logits for name, member in self.members.items()}
        self._models: dict[str, Model] = {}
        self._loading = threading.Lock()

    def model_name(self, name: str | None) -> str:
        """The given model, checked, or else the first."""
        if name is not None and name not in self.members:
            known = ", ".join(self.members)
            raise InputError(f"This run has no model called {name!r}. It has: {known}.")
        return name or next(iter(self.members))

    def model(self, name: str) -> Model:
        with self._loading:
            if name not in self._models:
                self._models[name] = self.members[self.model_name(name)].load()
            return self._models[name]

    def has_loaded(self, models: Collection[str]) -> bool:
        return all(name in self._models for name in models)

    def summary(self, key: str, names: Collection[str], *models: str) -> dict[str, Array] | None:
        """A stored result that has these arrays. Any other is computed afresh by the caller."""
        arrays = self.stored(key, *models)
        return {name: arrays[name] for name in names} if set(names) <= set(arrays) else None
