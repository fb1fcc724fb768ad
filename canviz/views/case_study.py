"""What is measured on one case. Its sentences, figures and panels are made from this."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from canviz.analysis.attention_heads import attention_head_effects, attention_maps, case_attention
from canviz.analysis.claims import Standing
from canviz.analysis.counterfactual import Counterfactual, find_counterfactual
from canviz.analysis.edits import Edits, apply_edits, item_row
from canviz.analysis.effects import Effects, behaviour_gates, head_effects, measure_effects
from canviz.analysis.ranking import TOP
from canviz.analysis.shapley import Shapley, shapley_values
from canviz.arrays import Array
from canviz.capabilities import Need, SelfAttentionSite, TermSite
from canviz.data.batch import Batch
from canviz.data.vocabulary import decode_target
from canviz.errors import InputError
from canviz.model import Attributions, Model, built_in, live, second_target
from canviz.progress import Progress
from canviz.report.panel import address
from canviz.report.wording import model_label
from canviz.workspace import Workspace


@dataclass(frozen=True)
class CaseStudy:
    """A stored case and its edits. Each measurement is made once, and shared."""

    space: Workspace
    number: int
    edits: Edits = Edits()  # noqa: RUF009

    def __post_init__(self) -> None:
        self.space.case_number(self.number)

    @cached_property
    def batch(self) -> Batch:
        """The edited case, as the models take it."""
        return apply_edits(self.space.data, self.number, self.edits)

    @cached_property
    def facts(self) -> pd.Series[Any]:
        """The user, time, label and note."""
        return self.space.data.cases.table.iloc[self.number]

    @property
    def candidate(self) -> int:
        """The candidate's row among the items."""
        return int(self.batch.candidate[0])

    @cached_property
    def unedited(self) -> CaseStudy:
        """The case as it is stored."""
        return CaseStudy(self.space, self.number)

    @cached_property
    def before(self) -> CaseStudy:
        """What the edits are measured against: the stored history and fields, with this case's
        candidate. Two candidates' ranks are no before and after."""
        return CaseStudy(self.space, self.number, Edits(candidate=self.edits.candidate))

    @cached_property
    def added(self) -> Array:
        """Which behaviours an edit added."""
        return self._origin < 0

    @cached_property
    def details(self) -> pd.DataFrame:
        """Each behaviour's numbers and codes, such as a duration. An added one has none."""
        return self.space.data.details(self.batch)

    @cached_property
    def ranked_items(self) -> Array:
        """The items that a rank is among, the candidate first."""
        return self.space.catalogue.candidates(self.batch)

    @cached_property
    def newest_first(self) -> Array:
        """The behaviours' order in a table: by type, then newest first."""
        seen = self.batch.behaviours
        return np.lexsort((-np.arange(len(seen)), seen.position, self.batch.sequence))

    @cached_property
    def _origin(self) -> Array:
        """Each behaviour's number in the unedited case, or ~k for the k-th added one."""
        stored = self.unedited.batch.sequence
        kept = np.setdiff1d(np.arange(len(stored)), self.edits.hide)
        added = np.array([self.space.units.index(unit) for unit, _ in self.edits.add], int)
        order = np.argsort(np.append(stored[kept], added), kind="stable")
        return np.asarray(np.append(kept, ~np.arange(len(added)))[order])

    def answering(self, models: list[str]) -> list[str]:
        """Those of `models` that can answer for this case: a recording cannot, once it is edited.
        If none of them can, the run's first model that does."""
        able = [
            m for m in self.space.models if not self.edits or self.space.capabilities(m).rescores
        ]
        return [model for model in models if model in able] or able[:1]

    def hiding(self, behaviours: Array) -> Edits:
        """This case's edits, with these of its behaviours hidden too."""
        origin = self._origin[behaviours].tolist()
        hide = sorted({*self.edits.hide, *(index for index in origin if index >= 0)})
        add = [added for number, added in enumerate(self.edits.add) if ~number not in origin]
        return replace(self.edits, hide=tuple(hide), add=tuple(add))

    def hiding_link(self, behaviours: list[int]) -> str:
        """A link that hides these behaviours too. It adds to whatever the address hides by then,
        so that clicks that are quicker than the page all count."""
        origin = self._origin[behaviours].tolist()
        if min(origin) < 0:
            return self.address(self.hiding(np.array(behaviours)))
        return f"?case={self.number}&hide%2B={','.join(map(str, origin))}"

    def address(self, edits: Edits) -> str:
        """A link from this case's page to the same case with these edits."""
        return address(
            case=self.number,
            hide=",".join(map(str, edits.hide)),
            add=[f"{self.space.units.index(unit)}:{item}" for unit, item in edits.add],
            candidate=edits.candidate,
            set=[f"{name}:{value}" for name, value in edits.fields],
            find=None,
        )

    def changes(self, models: list[str]) -> pd.DataFrame:
        """Attention and mean gate before and after the edits, the largest change first. Both are
        for this case's candidate, unless swapping it was the only edit."""
        earlier = self.unedited if self.edits == self.before.edits else self.before
        kept = np.flatnonzero(self._origin >= 0)
        table = pd.DataFrame({"name": self.space.item_names[self.batch.behaviours.item[kept]]})
        moved = np.zeros(len(kept))
        for model in models:
            versions = {"before": (earlier, self._origin[kept]), "after": (self, kept)}
            for when, (case, rows) in versions.items():
                effects = case.effects(model)
                if self.space.capabilities(model).has_attention:
                    table[f"{model}_attention_{when}"] = effects.attention[rows]
                if effects.gate is not None:
                    table[f"{model}_mean_gate_{when}"] = effects.gate[rows].mean(1)
            before = earlier.effects(model).share[self._origin[kept]]
            moved += np.abs(self.effects(model).share[kept] - before)
        return table.iloc[np.argsort(-moved, kind="stable")]

    def effects(self, model: str) -> Effects:
        """The logit, attention, gates and removal effects."""
        return self._measured("effects", model, lambda m: measure_effects(m, self.batch))

    def shapley(self, model: str, seed: int = 0) -> Shapley:
        """Each behaviour's share of the logit."""
        return self._measured(
            ("shapley", seed),
            model,
            lambda m: shapley_values(m, self.batch, seed),
            "rescoring",
            "empty history",
        )

    def attributions(self, model: str) -> Attributions:
        """Integrated Gradients, by field and by gate."""
        return self._measured(
            "attributions",
            model,
            lambda m: live(m).attribute(self.batch),
            "rescoring",
            "embeddings",
        )

    def head_effects(self, model: str) -> Array:
        """[behaviour types, heads]: what the logit loses with each head shut."""
        return self._measured(
            "heads", model, lambda m: head_effects(m, self.batch), "gate heads", "rescoring"
        )

    def all_gates(self, model: str) -> list[Array]:
        """For each site, [behaviours or 1, gates], in the gates' own range."""
        traces = self._measured("gates", model, lambda m: m.trace(self.batch).gates, "gates")
        limits = (site.limits for site in self.space.capabilities(model).gates)
        return [low + (high - low) * t.value for t, (low, high) in zip(traces, limits, strict=True)]

    def attention_maps(self, model: str) -> dict[str, Array]:
        """Each head's or other attention's weight on each behaviour, by its name."""
        return self._measured("maps", model, lambda m: attention_maps(m, self.batch))

    def attention_layers(self, model: str) -> dict[SelfAttentionSite, Array]:
        """Each layer's whole map: [heads, queries, keys]."""
        return self._measured(
            "layers", model, lambda m: case_attention(m, self.batch), "attention heads"
        )

    def attention_head_effects(self, model: str) -> Array:
        """[heads]: what the logit loses with each head of attention shut."""
        return self._measured(
            "attention heads",
            model,
            lambda m: attention_head_effects(m, self.batch),
            "attention heads",
            "rescoring",
        )

    def co_action(self, model: str) -> pd.DataFrame:
        """A row a behaviour, newest first. For each order: the length of the vector that it adds
        to the sum, and what the logit loses without that."""

        def measure(loaded: Model) -> dict[str, Array]:
            sites = loaded.capabilities.of_type(TermSite)
            trace = loaded.trace(self.batch, also=sites)
            terms = np.concatenate([trace.array(site) for site in sites])
            effects = np.concatenate([built_in(loaded).ablate(self.batch, site) for site in sites])
            by_order = {"size": np.sqrt(np.square(terms).sum((1, 3))).T, "effect": effects.T}
            return {
                f"{what}_{n}": row
                for what, rows in by_order.items()
                for n, row in enumerate(rows, 1)
            }

        names = {"name": self.space.item_names[self.batch.behaviours.item]}
        columns = self._measured("co-action", model, measure, "co-action")
        return pd.DataFrame(names | columns).iloc[self.newest_first]

    def second_target(self, model: str) -> float:
        """The prediction: a probability, or a number in the second label's own unit."""
        output = self._measured(
            "second", model, lambda m: second_target(m).score(self.batch), "second target"
        )
        assert self.space.data.schema.second_target
        return float(decode_target(self.space.data.schema.second_target, output)[0])

    def standing(self, model: str) -> Standing:
        """The candidate's `rank` by this model, and whether that is `exact`."""
        catalogue, effects = self.space.catalogue, self.effects(model)
        return self._measured(
            "standing",
            model,
            lambda m: Standing(m, catalogue, self.batch, self.ranked_items, effects),
            "rescoring",
        )

    def notes(self, model: str) -> list[str]:
        """What a reader of this model's attention and effects should know."""
        capabilities, label = self.space.capabilities(model), model_label(model)
        notes = [f"{label} {capabilities.hiding}."] if capabilities.hiding else []
        if maps := capabilities.attention_maps:
            notes.append(f"{label} has {len(maps)} attentions: {' / '.join(maps)}.")
        for unit, share in zip(self.space.units, self.effects(model).padding, strict=True):
            if share >= 0.005:
                where = f" in {unit}" if len(self.space.units) > 1 else ""
                notes.append(f"Padding takes {share:.0%} of its attention{where} here.")
        return notes

    def top_items(
        self,
        model: str,
        unusual: bool,
        whole_catalogue: bool,
        progress: Progress,
    ) -> pd.DataFrame:
        """The user's top ten. `unusual` leaves popularity out: what suits them more than others."""
        space, standing = self.space, self.standing(model)
        if whole_catalogue:
            everything = space.catalogue.candidates(self.batch, whole=True)
            ranking = space.large_results.get(
                ("catalogue", self.number, self.edits, model),
                lambda: space.catalogue.rank(
                    space.run.model(model), self.batch, everything, None, progress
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

    def counterfactual(self, model: str, rival: str | None, progress: Progress) -> Counterfactual:
        """A few past items without which the candidate drops from the top ten, or below `rival`."""
        row = None if rival is None else item_row(self.space.data, rival)
        if row == self.candidate:
            raise InputError("The candidate cannot be its own rival. Choose another item.")
        catalogue = self.space.catalogue
        return self._measured(
            ("counterfactual", row),
            model,
            lambda m: find_counterfactual(m, catalogue, self.batch, row, progress),
            "rescoring",
        )

    def gates(self, model: str, second: bool) -> Array:
        """[behaviours, gates]"""
        self.space.require(model, "gate heads")
        gate = self.effects(model).gate
        if second:
            trace = self._measured(
                "second trace", model, lambda m: second_target(m).trace(self.batch), "second target"
            )
            gate = behaviour_gates(self.space.capabilities(model), self.batch, trace)
        assert gate is not None
        return gate

    def _measured[T](
        self, what: object, model: str, measure: Callable[[Model], T], *needs: Need
    ) -> T:
        needs = (*needs, "rescoring") if self.edits else needs
        self.space.require(model, *needs)
        key = what, self.number, self.edits, model
        return self.space.case_results.get(key, lambda: measure(self.space.run.model(model)))
