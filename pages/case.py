"""Why this score, in CAN and in DIN? What would change it?"""

from contextlib import nullcontext

import numpy as np
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from canviz.analysis.edits import Edits
from canviz.report.wording import SHAPLEY_NOTE, model_label
from canviz.ui import background, case_internals, url, viewer, what_if, widgets
from canviz.ui.case_address import hide_link, parameters, read_case
from canviz.views import case_views
from canviz.views.case import Case

explorer, pair = viewer.explorer(), viewer.models()


def go_to(number: int) -> None:
    url.update(**parameters(explorer.case(number), Edits()))


def toolbar(case: Case, before: int, after: int) -> bool:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(f"Case {case.number}", anchor=False, width=170)
        st.button("Previous", on_click=go_to, args=(before,))
        st.button("Next", on_click=go_to, args=(after,))
        st.space("stretch")
        plain = widgets.switch("View", "view", {"engineer": "Engineer", "business": "Business"})
        st.download_button(
            "Report",
            lambda: explorer.report([case], *pair),  # type: ignore[arg-type]
            f"case-{case.number}.html",
            "text/html",
            on_click="ignore",
        )
    return plain == "business"


def history(case: Case, models: list[str], controls: DeltaGenerator) -> None:
    orders = dict(zip(("time", "effect", "attention"), case_views.ORDERS, strict=True))
    gated = next((m for m in models if explorer.anatomy(m).has_heads), None)
    long = max(map(len, case.batch.histories)) > case_views.ROWS_PER_SEQUENCE
    with controls:
        order = orders[
            widgets.select("Order", "order", orders, width=150, label_visibility="collapsed")
        ]
        strips = {"open": "How open", "mattered": "How much it mattered"}
        reachable = gated is not None and explorer.anatomy(gated).own
        mattered = reachable and widgets.switch("Gate strip", "strip", strips) == "mattered"
        every_row = long and st.toggle("Every row")
    table = case_views.history_table(case, models, hide_link(case), order, mattered, every_row)
    widgets.linked(table, "history")


def shares(case: Case, models: list[str], plain: bool, controls: DeltaGenerator) -> None:
    if not len(case.batch.behaviours):
        widgets.text("The history is empty, so there is no credit to share out.")
        return
    by = "item"
    if explorer.data.items["category"].notna().any():
        with controls:
            by = widgets.switch("Group", "by", {"item": "By item", "category": "By category"})
    for column, model in zip(st.columns(len(models)), models, strict=True):
        with column:
            widgets.section(
                f"How the history builds {model_label(model)}'s {explorer.wording.score}"
            )
            widgets.chart(case.waterfall(model, by, plain), f"waterfall of {model}")
    shapley = case.shapley(models[0])
    method = f"Sampled from {2 * len(shapley.samples)} orders; ± is one standard error."
    widgets.caption(
        f"{SHAPLEY_NOTE} " + ("" if plain else "Computed exactly." if shapley.exact else method)
    )


def rescored(case: Case, live: list[str], tab: str, plain: bool, controls: DeltaGenerator) -> None:
    if tab == "history":
        widgets.linked(case_views.influences(case, live[0], hide_link(case)), "influences")
        widgets.caption(
            f"Measured by hiding each item from {model_label(live[0])} and asking again. This "
            f"describes the model, not what the {explorer.wording.user} would have done. "
            f"{explorer.wording.score_meaning}"
        )
    elif tab == "shares":
        shares(case, live, plain, controls)
    elif tab == "what-if":
        what_if.editors(explorer, case)
        if case.edits and not plain:
            what_if.movements(case, live)
        what_if.counterfactual(explorer, case, live[0])
    else:
        what_if.top_items(explorer, case, live)


@st.fragment  # so that a click redraws neither the navigation nor the sidebar
def case_page() -> None:
    ordered = url.read(
        "list", lambda preset: explorer.case_numbers(preset, *pair), np.zeros(0, int)
    )
    case = read_case(explorer, next(iter(explorer.featured(*pair).values()), 0))
    if case.number not in ordered:
        ordered = explorer.case_numbers("All", *pair)
    place = int(np.argmax(ordered == case.number))
    before, after = (int(ordered[(place + step) % len(ordered)]) for step in (-1, 1))

    plain = toolbar(case, before, after)
    models = case.answering(pair)
    live = [model for model in models if explorer.anatomy(model).rescores]
    with nullcontext() if explorer.run.has_loaded(models) else st.spinner("Loading the models"):
        heading = case_views.heading(case, models, case.facts["user"], plain)
    widgets.linked(heading + what_if.edit_chips(case), "heading")

    tabs = {"history": "History", "shares": "Waterfall", "what-if": "What if", "top": "Top items"}
    inside = case_internals.sections(explorer, models)
    controls = st.container(horizontal=True, vertical_alignment="center")
    with controls:
        if st.query_params.get("tab") in case_internals.SECTIONS.keys() - ([] if plain else inside):
            url.update(tab=None)
        tab = widgets.switch("Section", "tab", tabs | ({} if plain else inside))
        st.space("stretch")
    if tab in inside:
        case_internals.SECTIONS[tab][2](case, models)
    elif tab == "history" and not plain:
        history(case, models, controls)
    elif viewer.offers((live or pair)[0], "rescoring"):
        rescored(case, live, tab, plain, controls)

    background.later(lambda: explorer.case(after).sentences(*pair), 0.2)


case_page()
