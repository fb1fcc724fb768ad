"""The Case page's controls for changing a case, and what they lead to."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import streamlit as st
from markupsafe import Markup

from canviz.analysis.counterfactual import MOST_ITEMS
from canviz.analysis.edits import Edits
from canviz.analysis.ranking import POOL
from canviz.report import story
from canviz.report.html import part
from canviz.report.wording import count, model_label, quoted, score_text, shortened
from canviz.ui import url, widgets
from canviz.ui.case_address import edit_link, hide_link
from canviz.views.case import Case
from canviz.views.case_story import list_edits
from canviz.views.explorer import Explorer

LISTED_VALUES = 2_000
ROWS_MOVED = 8


def edit_chips(case: Case) -> Markup:
    """Each edit, as a link that undoes it."""
    chips = [(re.sub("[“”]", "", edit.words), edit.undone) for edit in list_edits(case)]
    if len(chips) > 1:
        chips.append(("Undo all", Edits()))
    links = [(words, edit_link(case, undone)) for words, undone in chips]
    return part("chips", links) if links else Markup()


def editors(explorer: Explorer, case: Case) -> None:
    widgets.caption(
        "Change the case and the models are asked again; the cards above show before and after. "
        "To hide a behaviour, click the \u00d7 on its row under History. The link keeps every edit."
    )
    swap, add, field = st.columns(3)
    with swap:
        swapped = _applying(case, "swap", lambda item: replace(case.edits, candidate=item))
        _item_picker(explorer, "Swap the candidate for", "swap", on_change=swapped)
    with add:
        unit = explorer.units[0]
        added = _applying(
            case, "addition", lambda item: replace(case.edits, add=(*case.edits.add, (unit, item)))
        )
        if len(explorer.units) > 1:
            unit = st.selectbox("Add a behaviour of type", explorer.units)
        _item_picker(explorer, "Add this item", "addition", on_change=added)
    with field:
        _field_editor(explorer, case)


def movements(case: Case, models: list[str]) -> None:
    """Where attention and gates moved most, among the behaviours that are in both versions."""
    table = case.changes(*models).head(ROWS_MOVED)
    if table.empty or len(table.columns) == 1:
        return
    names = case.space.item_names
    versions = f"for {quoted(names[case.candidate])}, before and after"
    if case.edits == case.before.edits:
        versions = (
            f"from {quoted(names[case.unedited.candidate])} as the candidate "
            f"to {quoted(names[case.candidate])}"
        )
    widgets.section("What moved", f"The behaviours whose attention changed most, {versions}.")
    measures = [column.removesuffix("_before") for column in table if column.endswith("_before")]
    header = ["Behaviour"]
    for measure in measures:
        model, _, what = measure.partition("_")
        header.append(f"{model_label(model)} {what.replace('_', ' ')}")
    rows = [
        [row["name"], *(f"{row[f'{m}_before']:.3f} → {row[f'{m}_after']:.3f}" for m in measures)]
        for row in table.to_dict("records")
    ]
    st.html(part("table", header, rows))


def counterfactual(explorer: Explorer, case: Case, model: str) -> None:
    widgets.section(
        "What would it take?",
        f"Look for a few items of the history without which {model_label(model)} ranks the "
        "candidate outside the top ten, or below a rival. The search is greedy and stops at "
        f"{MOST_ITEMS} items, so a smaller set may exist.",
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        rival = _item_picker(explorer, "Rival (optional)", "rival", width=320)
        if not st.button("Search"):
            return
    with widgets.progress() as progress:
        found = case.counterfactual(model, rival, progress)
    names = explorer.item_names
    rival_name = None if rival is None else names[explorer.data.item_rows.get_loc(rival)]
    sentence = story.what_it_takes(found, names[found.items].tolist(), rival_name)
    link = Markup()
    if found.reached and found.items:
        hidden = np.flatnonzero(np.isin(case.batch.behaviours.item, found.items))
        link = part("link", "Hide them", hide_link(case)(hidden))
    widgets.linked(part("text", sentence) + link, "counterfactual")


def top_items(explorer: Explorer, case: Case, models: list[str]) -> None:
    known, user = len(explorer.catalogue.by_popularity), explorer.wording.user
    lifted = "sampling_share" in explorer.data.items
    with st.container(horizontal=True):
        orders = {"likely": "Most likely", "unusual": "Unusually suited"}
        unusual = lifted and widgets.switch("Order", "order_by", orders) == "unusual"
        pools = {"popular": f"{POOL:,} most popular", "all": f"All {known:,} items"}
        whole = explorer.catalogue.pooled and widgets.switch("Among", "pool", pools) == "all"
    explanation = f"Ordered by {explorer.wording.score}."
    if lifted:
        explanation = "Ordered by score and popularity together."
    if unusual:
        explanation = f"Ordered by score alone: what suits this {user} more than it does others."
    widgets.caption(f"{explanation} Click an item to make it the candidate.")
    logged = set(explorer.data.items["id"].iloc[case.batch.behaviours.item[~case.added]])
    for column, model in zip(st.columns(len(models)), models, strict=True):
        exact = case.standing(model).exact
        with column, widgets.progress() as progress:
            rows = [
                [
                    str(rank) if exact else f"about {rank}",
                    part(
                        "link",
                        shortened(name, 48),
                        edit_link(case, replace(case.edits, candidate=item)),
                    ),
                    "" if not past else "in the history" if item in logged else "added",
                    score_text(score),
                ]
                for rank, item, name, score, past in case.top_items(
                    model, unusual, whole, progress
                ).itertuples()
            ]
            header = [
                "",
                f"{model_label(model)}'s top items",
                "",
                explorer.wording.score.capitalize(),
            ]
            widgets.linked(part("table", header, rows, left=2), f"top items of {model}")
    if st.button("Check this ranking against popularity"):
        with widgets.progress() as progress:
            rates = explorer.hit_rates(models[0], progress)
        widgets.text(_hit_rates(explorer, models[0], rates, lifted))


def _hit_rates(explorer: Explorer, model: str, rates: dict[str, float], lifted: bool) -> str:
    among = " of the popular items" if explorer.catalogue.pooled else ""
    about = "an estimated " if explorer.anatomy(model).inexact_ranks else ""
    sentence = (
        f"In {count(int(rates['cases']), 'case')} where the item was {explorer.wording.action}, "
        f"{model_label(model)} had it in the top ten{among} {about}{rates['model']:.0%} of the "
        f"time, and popularity alone {rates['popularity']:.0%}."
    )
    if lifted:
        sentence += f" Its score without popularity: {about}{rates['raw_score']:.0%}."
    return sentence


def _item_picker(explorer: Explorer, label: str, key: str, **more: Any) -> str | None:
    items = explorer.data.items.iloc[explorer.catalogue.by_popularity[:LISTED_VALUES]]
    shared = items["name"].duplicated(keep=False)
    labels = items["name"].mask(shared, items["name"] + " (" + items["id"] + ")")
    names = dict(zip(items["id"], labels, strict=True))
    unlisted = len(explorer.data.items) > len(items)
    chosen: str | None = st.selectbox(
        label,
        list(names),
        index=None,
        format_func=lambda item: names.get(item, item),
        placeholder="Type a name, or any item's id" if unlisted else "Type a name",
        accept_new_options=unlisted,
        key=key,
        **more,
    )
    return chosen


def _field_editor(explorer: Explorer, case: Case) -> None:
    fields = {field.name: field for field in explorer.data.schema.case_fields}
    if not fields:
        widgets.caption("This run has no user or context fields to change.")
        return
    stored = explorer.data.cases.fields.iloc[case.number].astype("str").fillna("unknown")
    name = st.selectbox(
        "Change a field", list(fields), format_func=lambda n: f"{n} (was {stored[n]})"
    )
    key = f"new value of {name}"

    def with_value(value: str) -> Edits:
        return replace(case.edits, fields=tuple((dict(case.edits.fields) | {name: value}).items()))

    changed = _applying(case, key, with_value)
    if fields[name].kind == "number":
        st.number_input("To", value=None, key=key, on_change=changed)
    else:
        known = explorer.data.vocabulary.values[name][:LISTED_VALUES]
        st.selectbox("To", known, None, key=key, placeholder="Choose a value", on_change=changed)


def _applying(case: Case, widget: str, edits: Callable[[str], Edits]) -> Callable[[], None]:
    """A callback that moves the widget's value into the address, and clears the widget."""

    def apply() -> None:
        value, st.session_state[widget] = st.session_state[widget], None
        if value is not None:
            url.follow(edit_link(case, edits(str(value))))

    return apply
