"""A run together with what has been measured on it so far."""

from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from canviz.analysis.ranking import Catalogue
from canviz.analysis.selection import slices
from canviz.analysis.summary import Summary
from canviz.api.memo import Memo
from canviz.architecture import Architecture
from canviz.arrays import Array, sigmoid
from canviz.charts.style import model_colours
from canviz.errors import InputError
from canviz.metrics import corrected
from canviz.progress import Progress, silent
from canviz.report.wording import Wording, model_label, shortened
from canviz.runs.run import Run

S = TypeVar("S", bound=Summary)


class Workspace:
    def __init__(self, run: Run) -> None:
        self.run, self.data, self.manifest = run, run.data, run.manifest
        self.models = list(run.manifest.models)
        self.colours = model_colours({name: self.architecture(name).kind for name in self.models})
        self.label_colours = {model_label(name): colour for name, colour in self.colours.items()}
        self.units = [sequence.name for sequence in run.data.schema.sequences]
        self.catalogue = Catalogue(run.data, run.manifest.source.users_repeat)
        source = run.manifest.source
        self.wording = Wording(
            run.manifest.user_word, run.manifest.action_word, source.negatives, source.clock
        )
        self.results = Memo(128)
        self.large_results = Memo(2)
        self.case_results = Memo(256)

    def architecture(self, model: str) -> Architecture:
        return self.manifest.models[model].architecture

    def pair(self, first: str | None = None, second: str | None = None) -> list[str]:
        """Two models to set side by side: by default CAN and DIN. One, if the run has only one."""
        first = self.run.model_name(first or self._preferred(self.models, "can"))
        others = [name for name in self.models if name != first]
        if second and self.run.model_name(second) != first:
            return [first, second]
        wanted = "can" if self.architecture(first).kind == "din" else "din"
        return [first, self._preferred(others, wanted)] if others else [first]

    def unit(self, name: str | None) -> str:
        """The given behaviour type, checked, or else the first."""
        if name is not None and name not in self.units:
            raise InputError(f"There is no behaviour type {name!r}. Choose from: {self.units}.")
        return name or self.units[0]

    def head_labels(self, model: str) -> list[str]:
        heads = range(1, self.architecture(model).heads + 1)
        if len(self.units) == 1:
            return [f"Head {head}" for head in heads]
        return [f"{shortened(unit, 24)}, head {head}" for unit in self.units for head in heads]

    def score(self, logit: Array) -> Array:
        """From 0 to 1: a probability for real impressions, else a score."""
        return sigmoid(corrected(logit, self.manifest.source.negatives_kept))

    def times(self, seconds: Array) -> pd.Index:
        """Dates if the run has them, else its plain numbers."""
        if self.wording.clock:
            return pd.to_datetime(np.round(seconds * 1_000), unit="ms", errors="coerce")
        return pd.Index(seconds)

    @cached_property
    def item_names(self) -> Array:
        return np.asarray(self.data.items["name"])

    def summary(
        self, kind: type[S], model: str, where: str | None = None, progress: Progress = silent
    ) -> S:
        """Stored if the run has it, else measured. `where` names one of `slices`."""
        if not kind.applies(self.architecture(self.run.model_name(model))):
            part = "gates" if self.architecture(model).has_attention else "attention or gates"
            raise InputError(f"{model_label(model)} has no {part}.")

        def find() -> S:
            stored = None if where else self.run.summary(model, kind.key(), kind.names())
            if stored:
                return kind(**stored)
            return kind.measure(self.run.model(model), self.data, self.rows(where), progress)

        return self.results.get((kind, model, where), find)

    @cached_property
    def slices(self) -> dict[str, Array]:
        return {
            f"{family}: {name}": rows
            for family, members in slices(self.data).items()
            for name, rows in members.items()
        }

    def rows(self, where: str | None) -> Array:
        if where and where not in self.slices:
            raise InputError(
                f"There is no slice {where!r}. The first is {next(iter(self.slices))!r}."
            )
        return self.slices[where] if where else self.data.cases.measured

    def _preferred(self, names: list[str], kind: str) -> str:
        return min(names, key=lambda name: (name != kind, self.architecture(name).kind != kind))
