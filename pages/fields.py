"""Which fields act together?"""

import streamlit as st

from canviz.report.panel import Writer, link
from canviz.report.wording import quoted
from canviz.ui import url, viewer, widgets
from canviz.views.fields import Fields

TABS = {
    "average": "On average",
    "case": "One case",
    "learned": "Bias and gates",
    "shift": "Two slices",
}

st.title("Fields", anchor=False)
explorer, model = viewer.explorer(), viewer.model_with("fields")


def choose_case() -> int:
    default = next(iter(explorer.featured(model).values()), 0)
    case = url.read("case", lambda text: explorer.case(int(text)), explorer.case(default))
    widgets.text_box("Case", "case", default=str(case.number), width=110)
    to_case = link(f"Open {quoted(case.candidate['name'])}", "case", case=case.number)
    widgets.show(Writer().html(to_case, "open").panel)
    return case.number


def pairs(fields: Fields) -> None:
    widgets.show(fields.panel())
    left, right = st.columns([3, 2], gap="large")
    with left:
        widgets.show(fields.links_panel())
    with right:
        if fields.case is None:
            widgets.section("Where a link matters most")
            links = {f"{p.field}:{p.reads}": p for p in fields.strongest().itertuples()}
            words = {key: f"{p.field} reads {p.reads}" for key, p in links.items()}
            widgets.show(fields.cases_panel(links[widgets.menu("Link", "link", words)].Index))
        else:
            widgets.section("Gates in this case")
            widgets.chart(fields.figure("gates"), "gates")


opening = st.container()
with st.container(horizontal=True, vertical_alignment="bottom"):
    tab, where, number = widgets.switch("Section", "tab", TABS), None, None
    if tab == "case":
        number = choose_case()
    elif tab == "shift":
        repeats = [name for name in explorer.slices if name.startswith("Candidate")]
        one, other = repeats if len(repeats) == 2 else (explorer.slices[0], "all")
        where, against = viewer.where("Slice", "slice", one), viewer.where("Minus", "minus", other)
    else:
        where = viewer.where()

with widgets.progress() as progress:
    fields = explorer.fields(model, where, number, progress)
    with opening:
        widgets.answer(fields.shift(against).verdict() if tab == "shift" else fields.verdict())
    if tab == "shift":
        widgets.show(fields.shift(against).panel())
    elif tab == "learned":
        widgets.show(fields.learned_panel())
    else:
        pairs(fields)
