"""One case, explained."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.analysis.claims import Standing
from canviz.analysis.counterfactual import Counterfactual, find_counterfactual
from canviz.analysis.edits import Edits, apply_edits, item_row
from canviz.analysis.effects import Effects, behaviour_gates, head_effects, measure_effects
from canviz.analysis.ranking import TOP
from canviz.analysis.shapley import Shapley, shapley_values
from canviz.anatomy import Anatomy, Need
from canviz.arrays import Array
from canviz.data.batch import Batch
from canviz.data.vocabulary import decode_target
from canviz.model import Attributions, Model
from canviz.progress import Progress, silent
from canviz.report.wording import model_label
from canviz.views import case_figures, case_story
from canviz.workspace import Workspace


@dataclass(frozen=True)
class Case:
    """Wherever `model` is left out, it is the run's default."""

    space: Workspace
    number: int
    edits: Edits = Edits()  # noqa: RUF009

    def __post_init__(self) -> None:
        self.space.case_number(self.number)

    def __repr__(self) -> str:
        edits = f", edited: {'; '.join(self.edit_list())}" if self.edits else ""
        model = self.answering(self.space.pair())[0]
        return " ".join([f"Case {self.number}{edits}.", *self.sentences(model)])

    @cached_property
    def batch(self) -> Batch:
        return apply_edits(self.space.data, self.number, self.edits)

    @cached_property
    def facts(self) -> pd.Series[Any]:
        """The user, time, label and note."""
        return self.space.data.cases.table.iloc[self.number]

    @property
    def candidate(self) -> int:
        return int(self.batch.candidate[0])

    @cached_property
    def unedited(self) -> Case:
        return Case(self.space, self.number)

    @cached_property
    def before(self) -> Case:
        """What the edits are measured against: the stored history and fields, with this case's
        candidate. Two candidates' ranks are no before and after."""
        return Case(self.space, self.number, Edits(candidate=self.edits.candidate))

    @cached_property
    def added(self) -> Array:
        """Which behaviours an edit added."""
        return self._origin < 0

    @cached_property
    def field(self) -> Array:
        """The items that a rank is among, the candidate first."""
        return self.space.catalogue.candidates(self.batch)

    def answering(self, models: list[str]) -> list[str]:
        """Those of `models` that can answer for this case: a recording cannot, once it is edited.
        If none of them can, the run's first model that does."""
        able = [m for m in self.space.models if not self.edits or self.space.anatomy(m).rescores]
        return [model for model in models if model in able] or able[:1]

    def edit_list(self, user_ids: bool = True) -> list[str]:
        """Each edit, in words. Without `user_ids`, no user is named."""
        return [edit.words for edit in case_story.list_edits(self, user_ids)]

    def what_if(
        self,
        hide: Iterable[int] = (),
        add: Iterable[tuple[str, str]] = (),
        candidate: str | None = None,
        fields: Mapping[str, object] | None = None,
    ) -> Case:
        """The stored case with these edits. `hide` takes the index of its `behaviours()`."""
        changed = tuple((name, str(value)) for name, value in (fields or {}).items())
        return self.edited(
            Edits(tuple(sorted(set(map(int, hide)))), tuple(add), candidate, changed)
        )

    def edited(self, edits: Edits) -> Case:
        """The stored case with these `edits`. Swapping its candidate for itself is no edit."""
        if edits.candidate == self.space.data.items["id"].iloc[self.unedited.candidate]:
            edits = replace(edits, candidate=None)
        # A bad edit fails here, and so does one that a user's own model cannot be given.
        case, space = Case(self.space, self.number, edits), self.space
        live = [model for model in space.models if space.anatomy(model).rescores]
        space.require((live or space.models)[0], "rescoring")
        batch = case.batch
        for model in (model for model in live if not space.anatomy(model).own):
            space.run.model(model).score(batch)
        return case

    def hiding(self, behaviours: Array) -> Edits:
        """This case's edits, with these of its behaviours hidden too."""
        origin = self._origin[behaviours].tolist()
        hide = sorted({*self.edits.hide, *(index for index in origin if index >= 0)})
        add = [added for number, added in enumerate(self.edits.add) if ~number not in origin]
        return replace(self.edits, hide=tuple(hide), add=tuple(add))

    def changes(self, first: str | None = None, second: str | None = None) -> pd.DataFrame:
        """Attention and mean gate before and after the edits, the largest change first. Both are
        for this case's candidate, unless swapping it was the only edit."""
        earlier = self.unedited if self.edits == self.before.edits else self.before
        kept = np.flatnonzero(self._origin >= 0)
        table = pd.DataFrame({"name": self.space.item_names[self.batch.behaviours.item[kept]]})
        moved = np.zeros(len(kept))
        for model in self.space.pair(first, second):
            versions = {"before": (earlier, self._origin[kept]), "after": (self, kept)}
            for when, (case, rows) in versions.items():
                effects = case.effects(model)
                if self._anatomy(model).has_attention:
                    table[f"{model}_attention_{when}"] = effects.attention[rows]
                if effects.gate is not None:
                    table[f"{model}_mean_gate_{when}"] = effects.gate[rows].mean(1)
            before = earlier.effects(model).share[self._origin[kept]]
            moved += np.abs(self.effects(model).share[kept] - before)
        return table.iloc[np.argsort(-moved, kind="stable")]

    def effects(self, model: str | None = None) -> Effects:
        return self._measured("effects", model, lambda m: measure_effects(m, self.batch))

    def shapley(self, model: str | None = None, seed: int = 0) -> Shapley:
        return self._measured(
            ("shapley", seed), model, lambda m: shapley_values(m, self.batch, seed), "rescoring"
        )

    def attributions(self, model: str | None = None) -> Attributions:
        return self._measured(
            "attributions", model, lambda m: m.attribute(self.batch), "rescoring", "layers"
        )

    def head_effects(self, model: str | None = None) -> Array:
        return self._measured(
            "heads", model, lambda m: head_effects(m, self.batch), "heads", "rescoring"
        )

    def co_action(self, model: str | None = None) -> pd.DataFrame:
        """A row a behaviour, newest first. For each order: the length of the vector that it adds
        to the sum, and what the logit loses without that."""

        def measure(own: Model) -> dict[str, Array]:
            sizes = np.linalg.norm(own.co_action_sizes(self.batch), axis=1)
            by_order = {"size": sizes.T, "effect": own.co_action_effects(self.batch).T}
            return {
                f"{what}_{n}": row
                for what, rows in by_order.items()
                for n, row in enumerate(rows, 1)
            }

        names = {"name": self.space.item_names[self.batch.behaviours.item]}
        columns = self._measured("co-action", model, measure, "co-action")
        return pd.DataFrame(names | columns).iloc[self.newest_first]

    def second_target(self, model: str | None = None) -> float:
        """The prediction: a probability, or a number in the second label's own unit."""
        output = self._measured(
            "second", model, lambda m: m.second().score(self.batch), "second target"
        )
        assert self.space.data.schema.second_target
        return float(decode_target(self.space.data.schema.second_target, output)[0])

    def standing(self, model: str | None = None) -> Standing:
        """The candidate's `rank` by this model, and whether that is `exact`."""
        catalogue, effects = self.space.catalogue, self.effects(model)
        return self._measured(
            "standing",
            model,
            lambda m: Standing(m, catalogue, self.batch, self.field, effects),
            "rescoring",
        )

    def sentences(self, first: str | None = None, second: str | None = None) -> list[str]:
        """Where the `first` model ranks the candidate, what moves its score, and how the `second`
        differs. If the ranks are not exact, the last entry ends by saying why."""
        return case_story.sentences(self, self.space.pair(first, second))

    def behaviours(self, model: str | None = None) -> pd.DataFrame:
        """A row a behaviour, newest first within each sequence."""
        space, seen, effects = self.space, self.batch.behaviours, self.effects(model)
        anatomy = self._anatomy(model)
        shapley = self.shapley(model) if anatomy.rescores else None
        maps = zip(
            anatomy.attention_maps, () if effects.maps is None else effects.maps.T, strict=True
        )
        sequences = np.array([sequence.name for sequence in space.data.schema.sequences])
        table = pd.DataFrame(
            {
                "sequence": sequences[self.batch.sequence],
                "position": seen.position,
                "time": space.times(seen.time),
                "item": space.data.items["id"].array.take(seen.item),
                "name": space.item_names[seen.item],
                "added": self.added,
                "attention": effects.attention if anatomy.has_attention else np.nan,
                **{f"attention_{name}": weights for name, weights in maps},
                "removal_effect": effects.removal,
                "shapley": shapley.values if shapley else np.nan,
                "shapley_error": shapley.errors if shapley else np.nan,
            }
        )
        return table.iloc[self.newest_first]

    @cached_property
    def newest_first(self) -> Array:
        seen = self.batch.behaviours
        return np.lexsort((-np.arange(len(seen)), seen.position, self.batch.sequence))

    def explain(self, model: str | None = None) -> dict[str, Any]:
        """What `canviz explain --json` prints for this case."""
        effects, history = self.effects(model), self.behaviours(model)
        sentences, anatomy = self.sentences(model), self._anatomy(model)
        rescores = anatomy.rescores
        exact = not anatomy.inexact_ranks and not self.space.catalogue.pooled
        if self.space.wording.clock:
            history["time"] = history["time"].map(pd.Timestamp.isoformat, na_action="ignore")
        return {
            "case": self.number,
            "model": self._name(model),
            "user": self.facts["user"],
            "candidate": self.space.data.items["id"].iloc[self.candidate],
            "candidate_name": self.space.item_names[self.candidate],
            "edits": self.edit_list(),
            "label": None if self.edits else int(self.facts["label"]),
            "logit": effects.logit,
            "empty_history_logit": effects.empty_logit if rescores else None,
            "rank": self.standing(model).rank if rescores else None,
            "ranked_items": len(self.field) if rescores else None,
            "rank_is_exact": exact if rescores else None,
            "notes": self.notes(model),
            "sentences": sentences,
            "history": history.astype(object).where(history.notna(), None).to_dict("records"),
        }

    def notes(self, model: str | None = None) -> list[str]:
        """What a reader of this model's attention and effects should know."""
        anatomy, label = self._anatomy(model), model_label(self._name(model))
        notes = [f"{label} {anatomy.hiding}."] if anatomy.hiding else []
        if maps := anatomy.attention_maps:
            notes.append(f"{label} has {len(maps)} attentions: {' / '.join(maps)}.")
        for unit, share in zip(self.space.units, self.effects(model).padding, strict=True):
            if share >= 0.005:
                where = f" in {unit}" if len(self.space.units) > 1 else ""
                notes.append(f"Padding takes {share:.0%} of its attention{where} here.")
        return notes

    def top_items(
        self,
        model: str | None = None,
        unusual: bool = False,
        whole_catalogue: bool = False,
        progress: Progress = silent,
    ) -> pd.DataFrame:
        """The user's top ten. `unusual` leaves popularity out: what suits them more than others."""
        space, standing = self.space, self.standing(model)
        if whole_catalogue:
            everything = space.catalogue.candidates(self.batch, whole=True)
            ranking = space.large_results.get(
                ("catalogue", self.number, self.edits, self._name(model)),
                lambda: space.catalogue.rank(
                    self._model(model), self.batch, everything, None, progress
                ),
            )
        else:
            ranking = standing.ranking
        best = np.argsort(-(ranking.logits if unusual else ranking.merit)[0], kind="stable")[:TOP]
        items = space.data.items.iloc[ranking.items[best]]
        return pd.DataFrame(
            {
                "item": items["id"].array,
                "name": items["name"].array,
                space.wording.score: space.score(ranking.logits[0, best]),
                "in_history": np.isin(ranking.items[best], self.batch.behaviours.item),
            },
            index=pd.RangeIndex(
                1, len(best) + 1, name="rank" if standing.exact else "estimated_rank"
            ),
        )

    def counterfactual(
        self, model: str | None = None, rival: str | None = None, progress: Progress = silent
    ) -> Counterfactual:
        row = None if rival is None else item_row(self.space.data, rival)
        catalogue = self.space.catalogue
        return self._measured(
            ("counterfactual", row),
            model,
            lambda m: find_counterfactual(m, catalogue, self.batch, row, progress),
            "rescoring",
        )

    def waterfall(
        self, model: str | None = None, by: str = "item", plain: bool = False
    ) -> go.Figure:
        """Shapley values summed `by` "item" or "category". `plain` shows scores, not logits."""
        return case_figures.waterfall(self, self._name(model), by, plain)

    def field_figure(self, model: str | None = None) -> go.Figure:
        return case_figures.fields(self, self._name(model))

    def gate_figure(self, model: str | None = None, second_target: bool = False) -> go.Figure:
        self.space.require(self._name(model), "heads")
        gate = self.effects(model).gate
        if second_target:
            trace = self._measured(
                "second trace", model, lambda m: m.second().trace(self.batch), "second target"
            )
            gate = behaviour_gates(self._anatomy(model), self.batch, trace)
        assert gate is not None
        return case_figures.gates(self, self._name(model), gate)

    def co_action_figure(self, model: str | None = None) -> go.Figure:
        """For the behaviours whose terms move the logit most."""
        return case_figures.co_action(self, self._name(model))

    @cached_property
    def _origin(self) -> Array:
        """Each behaviour's number in the unedited case, or ~k for the k-th added one."""
        stored = self.unedited.batch.sequence
        kept = np.setdiff1d(np.arange(len(stored)), self.edits.hide)
        added = np.array([self.space.units.index(unit) for unit, _ in self.edits.add], int)
        order = np.argsort(np.append(stored[kept], added), kind="stable")
        return np.asarray(np.append(kept, ~np.arange(len(added)))[order])

    def _name(self, model: str | None) -> str:
        return self.space.pair(model)[0]

    def _model(self, model: str | None) -> Model:
        return self.space.run.model(self._name(model))

    def _anatomy(self, model: str | None) -> Anatomy:
        return self.space.anatomy(self._name(model))

    def _measured[T](
        self, what: object, model: str | None, measure: Callable[[Model], T], *needs: Need
    ) -> T:
        needs = (*needs, "rescoring") if self.edits else needs
        self.space.require(self._name(model), *needs)
        key = what, self.number, self.edits, self._name(model)
        return self.space.case_results.get(key, lambda: measure(self._model(model)))
