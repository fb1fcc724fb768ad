"""Why this score, in CAN and in DIN? What would change it?"""

from contextlib import nullcontext

import streamlit as st

from canviz.ui import background, url, viewer, what_if, widgets
from canviz.views.case_panels import INSIDE

run, pair = viewer.explorer(), viewer.models()


def go_to(number: int) -> None:
    url.follow(url.resolver()(run.case(number).panels().address()))


@st.fragment  # so that a click redraws neither the navigation nor the sidebar
def case_page() -> None:
    everything = run.case_list("All", "", None, *pair)
    listed = url.read("list", lambda preset: run.case_list(preset, "", None, *pair), everything)
    case = what_if.read_case(run, next(iter(run.featured(*pair).values()), 0))
    before, after = (listed if case.number in listed.numbers else everything).around(case.number)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(f"Case {case.number}", anchor=False, width=170)
        st.button("Previous", on_click=go_to, args=(before,))
        st.button("Next", on_click=go_to, args=(after,))
        st.space("stretch")
        view = widgets.switch("View", "view", {"engineer": "Engineer", "business": "Business"})
        st.download_button(
            "Report",
            lambda: run.report([case], *pair),  # type: ignore[arg-type]
            f"case-{case.number}.html",
            "text/html",
            on_click="ignore",
        )
    panels = case.panels(pair[0], pair[-1], plain=view == "business")
    with nullcontext() if panels.is_loaded else st.spinner("Loading the models"):
        heading = panels.heading()
    widgets.show(heading)

    def chosen(label: str, key: str) -> str | None:
        return widgets.switch(label, key, panels.choices[key]) if key in panels.choices else None

    controls = st.container(horizontal=True, vertical_alignment="center")
    with controls:
        if st.query_params.get("tab") in INSIDE.keys() - panels.choices["tab"]:
            url.update(tab=None)
        tab = chosen("Section", "tab")
        st.space("stretch")
    if tab in INSIDE:
        with st.spinner("Measuring"):
            inside = panels.inside(tab)
        if tab == "attention":
            with controls:
                choice = widgets.menu("Whole map", "map", panels.choices["map"], 300)
            widgets.show(panels.whole_map(choice))
        widgets.show(inside)
    elif tab == "history" and view == "engineer":
        with controls:
            order = widgets.menu("Order", "order", panels.choices["order"], 150)
            mattered = chosen("Gate strip", "strip") == "mattered"
            every_row = panels.is_long and st.toggle("Every row")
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
        with st.container(horizontal=True):
            unusual, whole = (
                chosen("Order", "order_by") == "unusual",
                chosen("Among", "pool") == "all",
            )
        with widgets.progress() as progress:
            widgets.show(panels.top_items(unusual, whole, progress))
            if st.button("Check this ranking against popularity"):
                widgets.show(panels.hit_rates(progress))

    background.later(lambda: run.case(after).sentences(*pair), 0.2)


case_page()
