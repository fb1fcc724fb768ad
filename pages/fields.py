"""Which fields act together?"""

import streamlit as st

from canviz.analysis.fields import ACTIVE
from canviz.analysis.thresholds import SHUT
from canviz.report.html import part
from canviz.report.wording import count, quoted, signed
from canviz.ui import url, viewer, widgets
from canviz.ui.case_links import case_list
from canviz.views.fields import Fields

PAIRS_LISTED = 8

st.title("Fields", anchor=False)
explorer, model = viewer.explorer(), viewer.model_with("fields")


def side_by_side(fields: Fields, *figures: str) -> None:
    for column, what in zip(st.columns(2), figures, strict=True):
        with column:
            widgets.chart(fields.figure(what), what)


def pairs(fields: Fields) -> None:
    side_by_side(fields, "attention", "effect")
    study, table = fields.study, fields.table().nlargest(PAIRS_LISTED, "effect")
    cases = count(int(study.cases), "case")
    basis = f"Attention is over {cases}, and effects over {int(study.effect_cases):,}. "
    widgets.caption(
        f"{basis * (fields.case is None)}An effect is measured by setting that one weight to zero. "
        f"A pair is active in a case when it gets at least {ACTIVE} times an even share of its "
        f"row's attention, and the row's mean gate is not shut (under {SHUT})."
    )
    left, right = st.columns([3, 2], gap="large")
    with left:
        widgets.section("The links that matter most")
        rows = [
            [
                p.field,
                p.reads,
                f"{p.effect:.3f}",
                f"{p.attention:.1%}",
                signed(p.bias),
                f"{p.active:.0%}",
            ]
            for p in table.itertuples()
        ]
        widgets.table(["Field", "Reads", "Effect", "Attention", "Bias", "Active"], rows, left=2)
    with right:
        if fields.case is None:
            widgets.section("Where a link matters most")
            options = {str(p.Index): f"{p.field} reads {p.reads}" for p in table.itertuples()}
            pair = int(
                st.selectbox(
                    "Link", options, format_func=options.__getitem__, label_visibility="collapsed"
                )
            )
            case_list(
                study.top_cases[:6, pair],
                "pair cases",
                values=("Effect", study.top_case_effects[:, pair]),
            )
        else:
            widgets.section("Gates in this case")
            widgets.chart(fields.figure("gates"), "gates")


opening = st.container()
tabs = {
    "average": "On average",
    "case": "One case",
    "learned": "Bias and gates",
    "shift": "Two slices",
}
with st.container(horizontal=True, vertical_alignment="bottom"):
    tab, where, number = widgets.switch("Section", "tab", tabs), None, None
    if tab == "case":
        default = next(iter(explorer.featured(model).values()), 0)
        number = url.read("case", lambda text: explorer.case_number(int(text)), default)
        widgets.whole_number("Case", "case", number, len(explorer.data.cases) - 1)
        name = explorer.item_names[explorer.data.cases.item[number]]
        widgets.linked(
            part("link", f"Open {quoted(name)}", url.address("case", case=number)), "open"
        )
    elif tab == "shift":
        repeats = [name for name in explorer.slices if name.startswith("Candidate")]
        one, other = repeats if len(repeats) == 2 else (next(iter(explorer.slices)), "all")
        where, against = viewer.where("Slice", "slice", one), viewer.where("Minus", "minus", other)
    else:
        where = viewer.where()

with widgets.progress() as progress:
    fields = Fields(explorer, model, where, number, progress)
    with opening:
        widgets.answer(fields.shift(against).verdict() if tab == "shift" else fields.verdict())
    if tab == "shift":
        for column, what in zip(st.columns(2), ("attention", "effect"), strict=True):
            with column:
                widgets.chart(fields.shift(against).figure(what), f"shift in {what}")
        widgets.caption(
            f"A dot marks a shift that clears its noise, by {explorer.wording.user}, allowing for "
            "the number of pairs. Shifts in the effect are not tested."
        )
    elif tab == "learned":
        side_by_side(fields, "bias", "gates")
        widgets.linked(
            part("link", "Each field's gates, one by one", url.address("gates")), "to gates"
        )
    else:
        pairs(fields)
