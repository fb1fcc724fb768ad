"""The parts of the Case page."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from canviz.analysis.counterfactual import MOST_ITEMS
from canviz.analysis.edits import Edits, item_row
from canviz.analysis.ranking import POOL
from canviz.capabilities import Need
from canviz.data.cases import SECOND_LABEL
from canviz.progress import Progress, silent
from canviz.report import story
from canviz.report.html import part
from canviz.report.panel import Panel, Writer, link
from canviz.report.result import one_of
from canviz.report.wording import (
    SHAPLEY_NOTE,
    count,
    fixed,
    in_order,
    model_label,
    quoted,
    score_text,
    shortened,
    signed,
)
from canviz.views import case_figures, case_gates, case_html, case_story
from canviz.views.case_study import CaseStudy

LISTED_VALUES = 2_000
ROWS_MOVED = 8
ORDERS = {"time": "Newest first", "effect": "Largest effect", "attention": "Most attention"}
_TABS = {"history": "History", "shares": "Waterfall", "what-if": "What if", "top": "Top items"}
INSIDE: dict[str, tuple[str, tuple[Need, ...]]] = {
    "attention": ("Attention heads", ("attention heads",)),
    "gates": ("Gates", ("other gates",)),
    "fields": ("Fields and heads", ()),
    "co-action": ("Co-action", ("co-action",)),
    "targets": ("Both targets", ("second target",)),
}


@dataclass(frozen=True, repr=False)
class CasePanels:
    """Each part of the Case page, for one case and one or two models."""

    _case: CaseStudy
    _pair: list[str]
    _plain: bool

    @cached_property
    def choices(self) -> dict[str, dict[str, str]]:
        """Each control that applies here, by its key in the address, with its options' words."""
        space, choices = self._case.space, {"tab": dict(_TABS), "order": ORDERS}
        for tab, (title, needs) in INSIDE.items():
            if not self._plain and space.having(self.models, *needs):
                choices["tab"][tab] = title
        if not space.has_history:
            tabs = {
                t: words for t, words in choices["tab"].items() if t not in ("history", "shares")
            }
            choices["tab"] = {"fields": "Fields"} | tabs | {"fields": "Fields"}
        if "attention" in choices["tab"]:
            choices["map"] = {"": "Show a head's whole map"} | {
                f"{model}:{number}": f"{model_label(model)}: {label}"
                for model in self.models
                for number, label in enumerate(space.attention_head_labels(model))
            }
        if space.having(space.having(self.models, "gate heads")[:1], "layers"):
            choices["strip"] = {"open": "How open", "mattered": "How much it mattered"}
        if len(self._case.batch.behaviours) and space.data.items["category"].notna().any():
            choices["by"] = {"item": "By item", "category": "By category"}
        if self._ranks_by_popularity_too:
            choices["order_by"] = {"likely": "Most likely", "unusual": "Unusually suited"}
        if self.is_long:
            choices["rows"] = {"": f"First {case_html.ROWS_PER_SEQUENCE}", "all": "Every row"}
        if space.catalogue.pooled:
            known = len(space.catalogue.by_popularity)
            choices["pool"] = {"popular": f"{POOL:,} most popular", "all": f"All {known:,} items"}
        return choices

    @property
    def is_long(self) -> bool:
        """Whether `history()` leaves rows out, unless it is asked for every one."""
        return max(map(len, self._case.batch.histories)) > case_html.ROWS_PER_SEQUENCE

    @property
    def is_loaded(self) -> bool:
        """Whether the models are in memory already."""
        return self._case.space.run.has_loaded(self.models)

    @property
    def is_ranked(self) -> bool:
        """Whether the sentences and ranks have been measured already."""
        return case_story.is_told(self._case, self.models)

    @property
    def obstacle(self) -> str | None:
        """Why the parts that ask a model again cannot be shown, if they cannot."""
        return None if self._live else self._case.space.lacks(self._pair[0], "rescoring")

    @property
    def models(self) -> list[str]:
        """The models that can answer: a recording cannot, once the case is edited."""
        return self._case.answering(self._pair)

    def item_choices(self) -> dict[str, str]:
        """Return the names of the most popular items, by id."""
        space = self._case.space
        items = space.data.items.iloc[space.catalogue.by_popularity[:LISTED_VALUES]]
        shared = items["name"].duplicated(keep=False)
        names = items["name"].mask(shared, items["name"] + " (" + items["id"] + ")")
        return dict(zip(items["id"], names, strict=True))

    def field_choices(self) -> dict[str, tuple[str, list[str] | None]]:
        """Return each field's stored value and its known values, which are None for a number."""
        data = self._case.space.data
        stored = data.cases.fields.iloc[self._case.number].astype("str").fillna("unknown")
        return {
            field.name: (
                stored[field.name],
                None
                if field.kind == "number"
                else in_order(data.vocabulary.values[field.name][:LISTED_VALUES]),
            )
            for field in data.schema.case_fields
        }

    def address(self, **edits: Any) -> str:
        """Return the link from this page to the same case, with these of its `edits` replaced."""
        return self._case.address(replace(self._case.edits, **edits))

    def rank(self, progress: Progress = silent) -> None:
        """Measure the ranks and sentences of `heading()`, with `progress`. Returns nothing."""
        case = self._case
        case_story.sentences(case, self.models, progress)
        for model in self._live:
            case.before.standing(model).reporting(progress).measure()

    def heading(self, ranked: bool = True) -> Panel:
        """Return the sentences, each model's rank and score, and a link that undoes each edit.
        Unless `ranked`, it is made at once, with room for the sentences and ranks."""
        case = self._case
        html = case_html.heading(case, self.models, case.facts["user"], self._plain, ranked)
        chips = [(re.sub("[“”]", "", e.words), e.undone) for e in case_story.list_edits(case)]
        if len(chips) > 1:
            chips.append(("Undo all", Edits()))
        if chips:
            html += part("chips", [(words, case.address(undone)) for words, undone in chips])
        return Writer().html(html, "heading").panel

    def history(
        self, order: str = "time", mattered: bool = False, every_row: bool = False
    ) -> Panel:
        """Return the behaviours in the `order` "time", "effect" or "attention", with the gate
        strip. `mattered` shows attributions in the strip, and `every_row` lifts the limit."""
        order = one_of(order, ORDERS, "order")
        html = case_html.history_table(self._case, self.models, order, mattered, every_row)
        return Writer().html(html, "history").panel

    def influences(self) -> Panel:
        """Return the past items that help and hurt most."""
        model, wording, out = self._live_models()[0], self._case.space.wording, Writer()
        out.html(case_html.influences(self._case, model, links=True), "influences")
        return out.caption(
            f"Measured by hiding each item from {model_label(model)} and asking again. This "
            f"describes the model, not what the {wording.user} would have done. "
            f"{wording.score_meaning}"
        ).panel

    def waterfalls(self, by: str = "item") -> Panel:
        """Return each model's waterfall, grouped `by` "item" or "category"."""
        case, models, out = self._case, self._live_models(), Writer()
        if not len(case.batch.behaviours):
            return out.text("The history is empty, so there is no credit to share out.").panel
        score = case.space.wording.score
        for column, model in zip(out.columns(len(models)), models, strict=True):
            if not column.unless(case.space.lacks(model, "empty history")):
                return out.panel
            column.section(f"How the history builds {model_label(model)}'s {score}")
            figure = case_figures.waterfall(case, model, by, self._plain)
            column.chart(figure, f"waterfall of {model}")
        shapley = case.shapley(models[0])
        method = f"Sampled from {2 * len(shapley.samples)} orders; ± is one standard error."
        if shapley.exact:
            method = "Computed exactly."
        return out.caption(f"{SHAPLEY_NOTE} {'' if self._plain else method}").panel

    def changes(self) -> Panel:
        """Return where the edits moved attention and gates most. It is empty with no edit."""
        case, names, out = self._case, self._case.space.item_names, Writer()
        if self._plain or not case.edits:
            return out.panel
        table = case.changes(self._live_models()).head(ROWS_MOVED)
        if table.empty or len(table.columns) == 1:
            return out.panel
        versions = f"for {quoted(names[case.candidate])}, before and after"
        if case.edits == case.before.edits:
            versions = (
                f"from {quoted(names[case.unedited.candidate])} as the candidate "
                f"to {quoted(names[case.candidate])}"
            )
        out.section("What moved", f"The behaviours whose attention changed most, {versions}.")
        measures = [name.removesuffix("_before") for name in table if name.endswith("_before")]
        header = ["Behaviour"]
        for measure in measures:
            model, _, what = measure.partition("_")
            header.append(f"{model_label(model)} {what.replace('_', ' ')}")
        rows = [
            [
                row["name"],
                *(f"{row[m + '_before']:.3f} → {row[m + '_after']:.3f}" for m in measures),
            ]
            for row in table.to_dict("records")
        ]
        return out.table(header, rows).panel

    def counterfactual_method(self) -> Panel:
        """Return what `counterfactual()` looks for, and its limits."""
        method = (
            "Look for a few items of the history without which "
            f"{model_label(self._live_models()[0])} ranks the candidate outside the top ten, or "
            f"below a rival. The search is greedy and stops at {MOST_ITEMS} items, so a smaller "
            "set may exist."
        )
        return Writer().section("What would it take?", method).panel

    def counterfactual(self, rival: str | None = None, progress: Progress = silent) -> Panel:
        """Return what would drop the candidate from the top ten, or below the item with the id
        `rival`. The search reports to `progress`."""
        case, names = self._case, self._case.space.item_names
        found = case.counterfactual(self._live_models()[0], rival, progress)
        rival_name = None if rival is None else names[item_row(case.space.data, rival)]
        items = [item_row(case.space.data, item) for item in found.items]
        html = part("text", story.what_it_takes(found, names[items].tolist(), rival_name))
        if found.reached and found.items:
            hidden = np.flatnonzero(np.isin(case.batch.behaviours.item, items))
            html += part("link", "Hide them", case.address(case.hiding(hidden)))
        return Writer().html(html, "counterfactual").panel

    def top_items(
        self, unusual: bool = False, whole_catalogue: bool = False, progress: Progress = silent
    ) -> Panel:
        """Return each model's top ten. `unusual`, `whole_catalogue` and `progress` are as in
        `Case.top_items`."""
        case, models, wording = self._case, self._live_models(), self._case.space.wording
        order = wording.score
        if unusual:
            order = f"score alone: what suits this {wording.user} more than it does others"
        elif self._ranks_by_popularity_too:
            order = "score and popularity together"
        out = Writer().caption(f"Ordered by {order}. Click an item to make it the candidate.")
        logged = set(case.space.data.items["id"].iloc[case.batch.behaviours.item[~case.added]])
        for column, model in zip(out.columns(len(models)), models, strict=True):
            top = case.top_items(model, unusual, whole_catalogue, progress)
            rows = [
                [
                    str(rank) if case.standing(model).exact else f"about {rank}",
                    part("link", shortened(name, 48), self.address(candidate=item)),
                    "" if not past else "in the history" if item in logged else "added",
                    score_text(score),
                ]
                for rank, item, name, score, past in top.itertuples()
            ]
            header = ["", f"{model_label(model)}'s top items", "", wording.score.capitalize()]
            column.table(header, rows, f"top items of {model}", left=2)
        return out.panel

    def hit_rates(self, progress: Progress = silent) -> Panel:
        """Return how the ranking does against popularity over many cases, with `progress`."""
        space, model = self._case.space, self._live_models()[0]
        rates = space.hit_rates(model, progress)
        among = " of the popular items" if space.catalogue.pooled else ""
        about = "an estimated " if space.capabilities(model).inexact_ranks else ""
        sentence = (
            f"In {count(int(rates['cases']), 'case')} where the item was {space.wording.action}, "
            f"{model_label(model)} had it in the top ten{among} {about}{rates['model']:.0%} of the "
            f"time, and popularity alone {rates['popularity']:.0%}."
        )
        if self._ranks_by_popularity_too:
            sentence += f" Its score without popularity: {about}{rates['raw_score']:.0%}."
        return Writer().text(sentence).panel

    def inside(self, tab: str = "fields") -> Panel:
        """Return the `tab` "attention", "gates", "fields", "co-action" or "targets", for the
        models that have it."""
        _, needs = INSIDE[one_of(tab, INSIDE, "tab")]
        write = {
            "attention": _attention_heads,
            "gates": case_gates.write_gates,
            "fields": _fields_and_heads,
            "co-action": _co_action,
            "targets": _both_targets,
        }
        out = Writer()
        write[tab](out, self._case, self._case.space.having(self.models, *needs))
        return out.panel

    def whole_map(self, choice: str) -> Panel:
        """Return one head's whole map, for a `choice` among `choices["map"]`."""
        model, _, head = choice.rpartition(":")
        out = Writer()
        if choice and len(self._case.batch.behaviours):
            out.chart(case_figures.whole_map(self._case, model, int(head)), "whole map")
        return out.panel

    @cached_property
    def _live(self) -> list[str]:
        return self._case.space.having(self.models, "rescoring")

    def _live_models(self) -> list[str]:
        self._case.space.require((self._live or self._pair)[0], "rescoring")
        return self._live

    @property
    def _ranks_by_popularity_too(self) -> bool:
        return "sampling_share" in self._case.space.data.items


def _attention_heads(out: Writer, case: CaseStudy, models: list[str]) -> None:
    for model in models:
        layers = case.space.capabilities(model).attention_layers
        reader = layers[-1].reading_query
        query = f"the {reader}" if reader else "each behaviour, on average,"
        out.section(
            f"{model_label(model)}'s attention, by layer and head",
            f"A cell is the weight that {query} gives a behaviour. A bar is what the logit loses "
            "when that behaviour is hidden. Where they disagree, trust the bar.",
        )
        if not len(case.batch.behaviours):
            out.text("The history is empty, so there is nothing to attend to.")
            continue
        out.chart(case_figures.attention_by_head(case, model), f"heads of {model}")
        effects = iter(case.attention_head_effects(model))
        most, several = max(layer.heads for layer in layers), len(case.space.units) > 1
        rows = [
            [
                layer.name if several else layer.part,
                *(signed(next(effects), 3) if n < layer.heads else "" for n in range(most)),
            ]
            for layer in layers
        ]
        out.table(["What the logit loses without", *(f"Head {n + 1}" for n in range(most))], rows)


def _fields_and_heads(out: Writer, case: CaseStudy, models: list[str]) -> None:
    space = case.space
    out.section("Fields", "Integrated Gradients, from a case whose embeddings are all zero.")
    for column, model in zip(out.columns(len(models)), models, strict=True):
        if not column.unless(space.lacks(model, "rescoring", "embeddings")):
            continue
        found = case.attributions(model)
        column.chart(case_figures.fields(case, model), f"fields of {model}")
        column.caption(
            f"Baseline logit {signed(found.baseline_logit)}; convergence error "
            f"{signed(found.error, 4)}."
        )
        if not space.lacks(model, "fields"):
            words = "Which fields act together here"
            pairs = link(words, "fields", model=model, tab="case", case=case.number)
            column.html(pairs, f"pairs of {model}")
    for model in space.having(models, "gate heads", "rescoring"):
        out.section(
            f"{model_label(model)}'s heads",
            "What the logit loses when one head is shut. These do not add up.",
        )
        effects = case.head_effects(model)
        units = [site.scope for site in space.capabilities(model).behaviour_gates]
        header = ["Behaviour type", *(f"Head {head + 1}" for head in range(effects.shape[1]))]
        rows = [[u, *(signed(e, 3) for e in row)] for u, row in zip(units, effects, strict=True)]
        out.table(header, rows)


def _co_action(out: Writer, case: CaseStudy, models: list[str]) -> None:
    for model in models:
        out.section(
            f"{model_label(model)}: what each behaviour adds, by order",
            "Each behaviour's embedding is raised to three powers, and each goes through a tiny "
            "network whose weights the candidate supplies. A bar is measured by taking that one "
            "term out of the sum. The behaviours with the largest are shown.",
        )
        if len(case.batch.behaviours):
            out.chart(case_figures.co_action(case, model), f"co-action of {model}")
        else:
            out.text("The history is empty, so the sum is zero.")


def _both_targets(out: Writer, case: CaseStudy, models: list[str]) -> None:
    for model in models:
        target = case.space.data.schema.second_target
        assert target
        predicted, seen = fixed(case.second_target(model), 3), case.facts[SECOND_LABEL]
        outcome = "" if case.edits or pd.isna(seen) else f"; it was {seen:g}"
        titles = {
            False: f"{model_label(model)}'s gates for “{case.space.wording.action}”",
            True: f"For {quoted(target.name)}: it predicts {predicted}{outcome}",
        }
        for column, (second, title) in zip(out.columns(2), titles.items(), strict=True):
            column.section(title)
            column.chart(case_figures.gates(case, model, second), f"target {second} of {model}")
