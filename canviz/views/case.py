"""One case, explained."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.counterfactual import Counterfactual
from canviz.analysis.edits import Edits
from canviz.analysis.effects import Effects
from canviz.analysis.shapley import Shapley
from canviz.model import Attributions
from canviz.progress import Progress, silent
from canviz.report.result import Result
from canviz.views import case_figures, case_gates, case_story
from canviz.views.case_panels import CasePanels
from canviz.views.case_study import CaseStudy


@dataclass(frozen=True, repr=False)
class Case(Result):
    """One user, candidate item and moment. A model that is left out is the run's default."""

    _study: CaseStudy

    def __repr__(self) -> str:
        edits = f", edited: {'; '.join(self.edit_list())}" if self.edits else ""
        return f"Case {self.number}{edits}. {self.verdict()}"

    @property
    def number(self) -> int:
        """Its place among the run's cases, from 0."""
        return self._study.number

    @property
    def edits(self) -> Edits:
        """How it differs from the stored case: `hide`, `add`, `candidate` and `fields`."""
        return self._study.edits

    @property
    def facts(self) -> pd.Series[Any]:
        """Its user, time, label and note."""
        return self._study.facts

    @property
    def candidate(self) -> pd.Series[Any]:
        """The candidate item's id, name and category."""
        return self._study.space.data.items.iloc[self._study.candidate]

    def verdict(self) -> str:
        """Return the default model's `sentences()` as one text."""
        return " ".join(self.sentences(self._default))

    def table(self) -> pd.DataFrame:
        """Return the default model's `behaviours()`."""
        return self.behaviours(self._default)

    def figure(self) -> go.Figure:
        """Return the default model's `waterfall()`."""
        return self.waterfall(self._default)

    def panels(
        self, first: str | None = None, second: str | None = None, plain: bool = False
    ) -> CasePanels:
        """Return the Case page for the `first` and `second` models; `plain` is for business."""
        return CasePanels(self._study, self._study.space.pair(first, second), plain)

    def caption(self) -> str:
        """Return the case's number, user and outcome in a line."""
        wording, facts = self._study.space.wording, self.facts
        outcome = wording.outcome(facts["label"]).lower()
        return f"Case {self.number}, {wording.user} {facts['user']}, {outcome}"

    def what_if(
        self,
        hide: Iterable[int] = (),
        add: Iterable[tuple[str, str]] = (),
        candidate: str | None = None,
        fields: Mapping[str, object] | None = None,
    ) -> Case:
        """Return the stored case, edited.

        `hide` takes the index of `behaviours()`, and `add` pairs of a behaviour type and an item's
        id. `candidate` is an item's id, and `fields` gives user or context fields new values.
        """
        space = self._study.space
        if candidate == space.data.items["id"].iloc[self._study.unedited.candidate]:
            candidate = None
        changed = tuple((name, str(value)) for name, value in (fields or {}).items())
        edits = Edits(tuple(sorted(set(map(int, hide)))), tuple(add), candidate, changed)
        study, live = replace(self._study, edits=edits), space.having(space.models, "rescoring")
        # A bad edit fails here, and so does one that a user's own model cannot be given.
        space.require((live or space.models)[0], "rescoring")
        batch = study.batch
        for model in live:
            if space.lacks(model, "layers"):
                space.run.model(model).score(batch)
        return Case(study)

    def edit_list(self, user_ids: bool = True) -> list[str]:
        """Return each edit in words. Without `user_ids`, no user is named."""
        return [edit.words for edit in case_story.list_edits(self._study, user_ids)]

    def changes(self, first: str | None = None, second: str | None = None) -> pd.DataFrame:
        """Return the `first` and `second` models' attention and mean gate before and after the
        edits, with the largest change first."""
        return self._study.changes(self._study.space.pair(first, second))

    def sentences(self, first: str | None = None, second: str | None = None) -> list[str]:
        """Return where the `first` model ranks the candidate, what moves its score, and how the
        `second` differs. If the ranks are not exact, the last entry ends by saying why."""
        return case_story.sentences(self._study, self._study.space.pair(first, second))

    def notes(self, model: str | None = None) -> list[str]:
        """Return what a reader of this `model`'s attention and effects should know."""
        return self._study.notes(self._name(model))

    def effects(self, model: str | None = None) -> Effects:
        """Return the `model`'s logit, and arrays of attention, gates and removal effects."""
        return self._study.effects(self._name(model))

    def shapley(self, model: str | None = None, seed: int = 0) -> Shapley:
        """Return each behaviour's share of the `model`'s logit. Sampling follows the `seed`."""
        return self._study.shapley(self._name(model), seed)

    def attributions(self, model: str | None = None) -> Attributions:
        """Return the `model`'s Integrated Gradients, by field and by gate."""
        return self._study.attributions(self._name(model))

    def co_action(self, model: str | None = None) -> pd.DataFrame:
        """Return a row a behaviour: for each order, the size and effect of the `model`'s term."""
        return self._study.co_action(self._name(model))

    def second_target(self, model: str | None = None) -> float:
        """Return the `model`'s prediction of the second label: a probability, or a number."""
        return self._study.second_target(self._name(model))

    def behaviours(self, model: str | None = None) -> pd.DataFrame:
        """Return a row a behaviour, newest first within each type, with the `model`'s attention,
        removal effect and Shapley value. A detail such as a duration is in "detail_duration"."""
        study, model = self._study, self._name(model)
        space, seen, effects = study.space, study.batch.behaviours, study.effects(model)
        capabilities = space.capabilities(model)
        shapley = None if capabilities.lacks("rescoring", "empty history") else self.shapley(model)
        maps = zip(
            capabilities.attention_maps, () if effects.maps is None else effects.maps.T, strict=True
        )
        sequences = np.array([sequence.name for sequence in space.data.schema.sequences])
        table = pd.DataFrame(
            {
                "sequence": sequences[study.batch.sequence],
                "position": seen.position,
                "time": space.times(seen.time),
                "item": space.data.items["id"].array.take(seen.item),
                "name": space.item_names[seen.item],
                "added": study.added,
                **{f"detail_{name}": values.array for name, values in study.details.items()},
                "attention": effects.attention if capabilities.has_attention else np.nan,
                **{f"attention_{name}": weights for name, weights in maps},
                "removal_effect": effects.removal,
                "shapley": shapley.values if shapley else np.nan,
                "shapley_error": shapley.errors if shapley else np.nan,
            }
        )
        return table.iloc[study.newest_first]

    def explain(self, model: str | None = None) -> dict[str, Any]:
        """Return what `canviz explain --json` prints for this case and `model`."""
        study, space, model = self._study, self._study.space, self._name(model)
        effects, history, capabilities = (
            study.effects(model),
            self.behaviours(model),
            space.capabilities(model),
        )
        rescores = capabilities.rescores
        exact = not capabilities.inexact_ranks and not space.catalogue.pooled
        maps = study.attention_maps(model)
        history["attention_maps"] = [
            [
                {"name": name, "weight": float(w[row])}
                for name, w in maps.items()
                if not np.isnan(w[row])
            ]
            for row in history.index
        ]
        if space.wording.clock:
            history["time"] = history["time"].map(pd.Timestamp.isoformat, na_action="ignore")
        return {
            "case": self.number,
            "model": model,
            "user": self.facts["user"],
            "candidate": space.data.items["id"].iloc[study.candidate],
            "candidate_name": space.item_names[study.candidate],
            "edits": self.edit_list(),
            "label": None if self.edits else int(self.facts["label"]),
            "logit": effects.logit,
            "empty_history_logit": None if np.isnan(effects.empty_logit) else effects.empty_logit,
            "rank": study.standing(model).rank if rescores else None,
            "ranked_items": len(study.ranked_items) if rescores else None,
            "rank_is_exact": exact if rescores else None,
            "notes": self.notes(model),
            "sentences": self.sentences(model),
            "history": history.astype(object).where(history.notna(), None).to_dict("records"),
        }

    def top_items(
        self,
        model: str | None = None,
        unusual: bool = False,
        whole_catalogue: bool = False,
        progress: Progress = silent,
    ) -> pd.DataFrame:
        """Return the `model`'s top ten for this user. `unusual` leaves popularity out, and
        `whole_catalogue` looks beyond the most popular items, reporting to `progress`."""
        return self._study.top_items(self._name(model), unusual, whole_catalogue, progress)

    def counterfactual(
        self, model: str | None = None, rival: str | None = None, progress: Progress = silent
    ) -> Counterfactual:
        """Return a few past items without which the `model` ranks the candidate outside its top
        ten, or below the item with the id `rival`. The search reports to `progress`."""
        return self._study.counterfactual(self._name(model), rival, progress)

    def waterfall(
        self, model: str | None = None, by: str = "item", plain: bool = False
    ) -> go.Figure:
        """Return the `model`'s Shapley values, summed `by` "item" or "category". `plain` shows
        scores, not logits."""
        return case_figures.waterfall(self._study, self._name(model), by, plain)

    def field_figure(self, model: str | None = None) -> go.Figure:
        """Return each field's share of the `model`'s logit, as bars."""
        return case_figures.fields(self._study, self._name(model))

    def gate_figure(self, model: str | None = None, second_target: bool = False) -> go.Figure:
        """Return a map of the `model`'s gates by behaviour, for its first or `second_target`."""
        return case_figures.gates(self._study, self._name(model), second_target)

    def gate_values(self, model: str | None = None) -> pd.DataFrame:
        """Return a row for each of the `model`'s gates and experts, with its value in this case.
        For a gate on behaviours, that is the mean over them."""
        return case_gates.gate_values(self._study, self._name(model))

    def attention_maps(self, model: str | None = None) -> pd.DataFrame:
        """Return a row a behaviour, as in `behaviours()`, and a column for each layer and head of
        the `model`'s attention. A weight is that of the query which reaches the score."""
        study = self._study
        study.space.require(self._name(model), "attention")
        return pd.DataFrame(study.attention_maps(self._name(model))).iloc[study.newest_first]

    def attention_figure(self, model: str | None = None, head: int | None = None) -> go.Figure:
        """Return the `model`'s `attention_maps()` beside the removal effects or, for one `head`,
        a row of the table of `attention_heads()`, its whole map of queries by keys."""
        if head is None:
            return case_figures.attention_by_head(self._study, self._name(model))
        return case_figures.whole_map(self._study, self._name(model), head)

    def co_action_figure(self, model: str | None = None) -> go.Figure:
        """Return the co-action terms that move the `model`'s logit most, as bars."""
        return case_figures.co_action(self._study, self._name(model))

    @property
    def _default(self) -> str:
        return self._study.answering(self._study.space.pair())[0]

    def _name(self, model: str | None) -> str:
        return self._study.space.pair(model)[0]
