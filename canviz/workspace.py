"""A run together with what has been measured on it so far."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from canviz.analysis.attention_heads import attention_heads
from canviz.analysis.overall import Coverage
from canviz.analysis.ranking import CandidatePool
from canviz.analysis.rules import RuleLead, Rules, rule_scores
from canviz.analysis.selection import PRESETS, default_pair, preset_cases
from canviz.analysis.slices import Slices, slice_table
from canviz.analysis.summary import Arrays, Summary
from canviz.arrays import Array, sigmoid
from canviz.cache import Cache
from canviz.capabilities import Capabilities, Need
from canviz.charts.style import model_colours
from canviz.errors import InputError
from canviz.metrics import corrected
from canviz.progress import Progress, silent
from canviz.report import standing
from canviz.report.result import one_of
from canviz.report.wording import Wording, model_label, shortened
from canviz.runs.run import Run


class Workspace:
    """What the public objects share. They hold it, and never show it."""

    def __init__(self, run: Run) -> None:
        self.run, self.data, self.about = run, run.data, run.about
        self.models = list(run.models)
        self.colours = model_colours({name: self.capabilities(name).kind for name in self.models})
        self.label_colours = {model_label(name): colour for name, colour in self.colours.items()}
        self.units = [sequence.name for sequence in run.data.schema.sequences]
        self.has_history = any(m.capabilities.reads_history for m in run.models.values())
        known = [m.known_items for m in run.models.values() if m.known_items is not None]
        self.catalogue = CandidatePool(
            run.data, run.about.source.users_repeat, np.all(known, axis=0)
        )
        source = run.about.source
        self.wording = Wording(
            run.about.user_word, run.about.action_word, source.negatives, source.clock
        )
        self.results = Cache(128)
        self.large_results = Cache(2)
        self.case_results = Cache(256)
        self._by_output = {run.output: self}

    def at_output(self, name: str) -> Workspace:
        """The same cases, with the scores and labels of another of the run's outputs."""
        if name not in self._by_output:
            other = Workspace(self.run.outputs[one_of(name, self.run.outputs, "output")]())
            other._by_output = self._by_output
            self._by_output.setdefault(name, other)
        return self._by_output[name]

    def capabilities(self, model: str) -> Capabilities:
        """What the model has inside."""
        return self.run.models[model].capabilities

    @property
    def warnings(self) -> list[str]:
        """What a reader must know before any of this run's metrics."""
        return [doubt.warning for doubt in self.doubts] + self.about.source.warnings

    @cached_property
    def doubts(self) -> list[standing.Doubt]:
        """Why this run's AUCs cannot judge a model. While there is any, no winner is named."""
        cases, users = self.data.cases, int(self.users.users)
        empty = float((cases.history_length[cases.measured] == 0).mean()) * self.has_history
        return [
            *standing.size_doubts(cases.label[cases.measured], users, self.wording.user),
            *standing.input_doubts(empty, self.about.source.unknown_items),
        ]

    @property
    def users(self) -> Coverage:
        """How many users the metrics rest on."""
        return self.kept(Coverage, lambda: Coverage.measure(self.data.cases))

    @property
    def rules(self) -> list[standing.Rule]:
        """How well each simple rule does on the measured cases."""
        return standing.Rule.each(self.rule_results)

    @property
    def best_rule(self) -> standing.Rule:
        """The rule with the highest AUC."""
        return self.rules[self.rule_results.best]

    def aucs(self, models: Sequence[str]) -> dict[str, float]:
        """The test AUC of each of these models."""
        return {model: self.run.models[model].metrics.auc for model in models}

    def shortfall(self, models: Sequence[str]) -> str | None:
        """A sentence that says so, if none of these models clearly beats the best simple rule."""
        if self.doubts:
            return None
        areas, rule = self.aucs(models), self.best_rule
        for model in sorted(areas, key=areas.__getitem__, reverse=True):
            if areas[model] > rule.auc + 1e-9 and not self._rule_lead(model).in_doubt:
                return None
        return standing.shortfall(areas, rule)

    def lacks(self, model: str, *needs: Need) -> str | None:
        """A sentence on why a view with these needs does not apply, if it does not."""
        reason = self.capabilities(self.run.model_name(model)).lacks(*needs)
        return reason and f"{model_label(model)} {reason}."

    def having(self, models: Iterable[str], *needs: Need) -> list[str]:
        """Those of the models that meet the needs."""
        return [model for model in models if not self.capabilities(model).lacks(*needs)]

    def require(self, model: str, *needs: Need) -> None:
        """Raise InputError unless the model meets these needs."""
        if reason := self.lacks(model, *needs):
            raise InputError(reason)

    def case_number(self, number: int) -> int:
        """The number, if the run has such a case."""
        cases = len(self.data.cases)
        if not 0 <= number < cases:
            raise InputError(f"There is no case {number}: they run from 0 to {cases - 1:,}.")
        return number

    def pair(self, first: str | None = None, second: str | None = None) -> list[str]:
        """Two models to set side by side: by default the user's own, or else CAN, and DIN."""
        capabilities = {name: self.capabilities(name) for name in self.models}
        pair = default_pair(capabilities, first and self.run.model_name(first))
        return [pair[0], second] if second and self.run.model_name(second) != pair[0] else pair

    def unit(self, name: str | None) -> str:
        """The given behaviour type, checked, or else the first."""
        return _one_of(self.units, name, "behaviour type")

    def gate_unit(self, model: str, name: str | None) -> str:
        """The same, among the behaviour types or fields that have gates."""
        self.require(model, "gates")
        return _one_of(self.capabilities(model).gate_scopes, name, self.gate_noun(model))

    def gate_noun(self, model: str) -> str:
        """What each of the model's sites of gates belongs to."""
        capabilities = self.capabilities(model)
        if capabilities.gates == capabilities.behaviour_gates:
            return "behaviour type"
        return "field" if capabilities.built_in else "set of gates"

    def head_labels(self, model: str) -> list[str]:
        """A name for each of `Capabilities.head_gates`."""
        capabilities, labels = self.capabilities(model), []
        for site in capabilities.gates:
            parts = [f"head {head + 1}" for head in range(site.heads)]
            if site not in capabilities.behaviour_gates:
                parts = list(site.fields[:: site.width // site.heads]) if site.heads > 1 else [""]
            unit = shortened(site.scope, 24) if len(capabilities.gates) > 1 else ""
            for part in parts:
                labels.append(f"{unit}, {part}" if unit and part else unit or part.capitalize())
        return labels

    def attention_head_labels(self, model: str) -> list[str]:
        """A name for each head of attention, through each layer in turn."""
        heads = attention_heads(self.capabilities(model))
        if len({head.site.sequence for head in heads}) == 1:
            return [head.name for head in heads]
        return [f"{shortened(head.site.scope, 24)}, {head.name}" for head in heads]

    def score(self, logit: Array) -> Array:
        """From 0 to 1: a probability for real impressions, else a score."""
        return sigmoid(corrected(logit, self.about.source.negatives_kept))

    def times(self, seconds: Array) -> pd.Index:
        """Dates if the run has them, else its plain numbers."""
        if self.wording.clock:
            return pd.to_datetime(np.round(seconds * 1_000), unit="ms", errors="coerce")
        return pd.Index(seconds)

    @cached_property
    def item_names(self) -> Array:
        """Each item's name, by its row."""
        return np.asarray(self.data.items["name"])

    def summary[S: Summary](
        self, kind: type[S], model: str, where: str | None = None, progress: Progress = silent
    ) -> S:
        """`where` names one of `slices`."""
        self.require(model, *kind.needs)

        def measure() -> S:
            return kind.measure(self.run.model(model), self.data, self.rows(where), progress)

        return (
            self.results.get((kind, model, where), measure)
            if where
            else self.kept(kind, measure, model)
        )

    def kept[A: Arrays](self, kind: type[A], measure: Callable[[], A], *models: str) -> A:
        """Stored if the run has it for these models, else measured."""

        def find() -> A:
            return kind.from_arrays(self.run.stored(kind.key(), *models)) or measure()

        return self.results.get((kind.key(), models), find)

    @cached_property
    def slices(self) -> Slices:
        """The cases of each slice, by its name."""
        stored = self.run.slices()
        return Slices(slice_table(self.data) if stored is None else stored)

    def case_numbers(
        self, preset: str, first: str | None = None, second: str | None = None
    ) -> Array:
        """The cases of a preset, in its order."""
        one_of(preset, PRESETS, "preset")
        models, logits = self.pair(first, second), self.run.logits
        return self.results.get(
            (preset, *models),
            lambda: preset_cases(preset, self.data.cases, logits[models[0]], logits[models[-1]]),
        )

    def hit_rates(self, model: str, progress: Progress) -> dict[str, float]:
        """How often a chosen item is in the top ten: by model, raw score and popularity."""
        self.require(model, "rescoring")
        return self.results.get(
            ("hit rates", model), lambda: self.catalogue.hit_rates(self.run.model(model), progress)
        )

    def rows(self, where: str | None) -> Array:
        """The cases of a slice, or all the measured ones."""
        if where and where not in self.slices:
            raise InputError(
                f"There is no slice {where!r}. The first is {next(iter(self.slices))!r}."
            )
        return self.slices[where] if where else self.data.cases.measured

    @cached_property
    def _rule_scores(self) -> Array:
        return rule_scores(self.data, trained=self.about.source.training_cases is not None)

    @property
    def rule_results(self) -> Rules:
        """The simple rules' metrics, as arrays."""
        return self.kept(Rules, lambda: Rules.measure(self.data.cases, self._rule_scores))

    def _rule_lead(self, model: str) -> RuleLead:
        def measure() -> RuleLead:
            logit = self.run.logits[model]
            return RuleLead.measure(self.data.cases, self._rule_scores, self.rule_results, logit)

        return self.kept(RuleLead, measure, model)


class OpenRun(Protocol):
    """What `canviz.open` returns, as the layers below it know it."""

    _space: Workspace


def _one_of(names: list[str], name: str | None, noun: str) -> str:
    if name is not None and name not in names:
        raise InputError(f"There is no {noun} {name!r}. Choose from: {names}.")
    return name or names[0]
