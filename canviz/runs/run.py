"""An opened run: cases, and the models on them. No torch is imported until one is asked for."""

import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from canviz.arrays import Array
from canviz.capabilities import Capabilities
from canviz.data.batch import Dataset
from canviz.errors import InputError
from canviz.model import Model
from canviz.runs.manifest import About, Metrics


@dataclass(frozen=True)
class ModelInfo:
    """One of a run's models, and what is known of it without running it."""

    capabilities: Capabilities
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
    # How a user's model scores new rows: from them as they are, or from a function that reads them.
    score_new: Callable[[Any, Callable[[], Dataset]], Array] | None = None


class Opening:
    """Marks the runs that one opening gives, one for each output."""


@dataclass
class Run:
    """Cases, the models on them by name, and whatever was stored with them."""

    about: About
    data: Dataset
    models: Mapping[str, ModelInfo]
    users: Callable[[], pd.DataFrame] = pd.DataFrame
    zipped: Callable[[], bytes] | None = None  # its folder, if it has one
    stored: Callable[..., dict[str, Array]] = lambda key, *models: {}  # a summary's arrays
    slices: Callable[[], pd.DataFrame | None] = lambda: None
    name: str = ""  # its folder's, if it has one
    output: str = ""  # which of a model's several outputs the logits and labels are of
    outputs: Mapping[str, Callable[[], Run]] = field(default_factory=dict)  # the run at each
    opening: Opening = field(default_factory=Opening)

    def __post_init__(self) -> None:
        self.logits = {name: info.logits for name, info in self.models.items()}
        self._loaded: dict[str, Model] = {}
        self._loading = threading.Lock()

    def model_name(self, name: str | None) -> str:
        """The given model, checked, or else the first."""
        if name is not None and name not in self.models:
            known = ", ".join(self.models)
            raise InputError(f"This run has no model called {name!r}. It has: {known}.")
        return name or next(iter(self.models))

    def model(self, name: str) -> Model:
        """The model `name`, loaded on first use."""
        with self._loading:
            if name not in self._loaded:
                self._loaded[name] = self.models[self.model_name(name)].load()
            return self._loaded[name]

    def has_loaded(self, models: Collection[str]) -> bool:
        """Whether all of `models` can be used without waiting."""
        return all(name in self._loaded for name in models)
