"""Why this score, in CAN and in DIN? What would change it?"""

from contextlib import nullcontext

import streamlit as st

from canviz.report.panel import address
from canviz.ui import background, viewer, what_if, widgets
from canviz.views.case_list import FIRST_PRESET
from canviz.views.case_panels import INSIDE

READING_SECONDS = 0.3  # a viewer who stays this long is reading, and may ask for the next case

run, pair = viewer.explorer(), viewer.models()


def chosen(label: str, key: str) -> str | None:
    return widgets.switch(label, key, panels.choices[key]) if key in panels.choices else None


def section() -> None:
    controls = st.container(horizontal=True, vertical_alignment="center")
    with controls:
        tab = chosen("Section", "tab")
    if tab in INSIDE:
        with st.spinner("Measuring"):
            inside = panels.inside(tab)
        if tab == "attention":
            with controls:
                choice = widgets.menu("Whole map", "map", panels.choices["map"], 300)
            widgets.show(panels.whole_map(choice))
        widgets.show(inside)
    elif tab == "history" and not plain:
        with controls:
            order = widgets.menu("Order", "order", panels.choices["order"], 150)
            mattered = chosen("Gate strip", "strip") == "mattered"
            every_row = chosen("Rows", "rows") == "all"
        widgets.show(panels.history(order, mattered, every_row))
    elif panels.obstacle:
        widgets.text(panels.obstacle)
    elif tab == "history":
        widgets.show(panels.influences())
    elif tab == "shares":
        with controls:
            by = chosen("Group", "by") or "item"
        widgets.show(panels.waterfalls(by))
    elif tab == "what-if":
        what_if.section(run, case, panels)
    else:
        top_items()


def top_items() -> None:
    with st.container(horizontal=True):
        unusual = chosen("Order", "order_by") == "unusual"
        whole = chosen("Among", "pool") == "all"
    with widgets.progress() as progress:
        widgets.show(panels.top_items(unusual, whole, progress))
        if st.query_params.get("hits"):
            widgets.show(panels.hit_rates(progress))
        else:
            widgets.button("Check this ranking against popularity", address(hits=1))


listed = viewer.case_list("All" if "case" in st.query_params else FIRST_PRESET)
case = what_if.read_case(run, lambda: next(iter(listed.numbers), 0))
if case.number not in listed.numbers:
    listed = run.case_list("All", "", None, *pair)

with st.container(horizontal=True, vertical_alignment="center", key="case-bar"):
    widgets.show(listed.steps(case.number))
    views = {"engineer": "Engineer", "business": "Business"}
    plain = widgets.switch("View", "view", views) == "business"
    st.download_button(
        "Report",
        lambda: run.report([case], *pair),  # type: ignore[arg-type]
        f"case-{case.number}.html",
        "text/html",
        on_click="ignore",
    )

# What is cheap is drawn first. The ranks follow, unless the viewer has moved on by then.
panels = case.panels(pair[0], pair[-1], plain)
ranked = panels.is_ranked
with nullcontext() if panels.is_loaded else st.spinner("Loading the models"):
    first_heading = panels.heading(ranked)
heading = widgets.replaceable(first_heading)
with widgets.errors():
    section()
if not ranked:
    panels.rank(widgets.unless_superseded)
    heading(panels.heading())
background.later(
    run.case(listed.after(case.number)).panels(pair[0], pair[-1]).rank, READING_SECONDS
)
