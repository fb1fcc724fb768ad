"""Where does attention go, and is that what moves the score?"""

import streamlit as st

from canviz.report.wording import model_label
from canviz.ui import viewer, widgets

st.title("Attention", anchor=False)
explorer, models = viewer.explorer(), viewer.models()
viewer.model_with("attention")
viewer.warn(of_everything=False)
opening = st.container()
with st.container(horizontal=True, vertical_alignment="bottom"):
    tabs = {"where": "Where it goes", "trust": "Can I trust it?"}
    if headed := [model for model in models if not explorer.obstacle("attention heads", model)]:
        tabs["heads"] = "By layer and head"
    tab = widgets.switch("Section", "tab", tabs)
    trust = tab == "trust"
    unit = None if tab != "where" else viewer.unit(explorer.behaviour_types, everything=True)
with widgets.progress() as progress:
    attention = explorer.attention(models[0], models[-1], unit, progress)
    with opening:
        widgets.show(attention.headline(trust))
    if tab == "heads":
        for model in headed:
            widgets.show(explorer.attention_heads(model, progress).lifts_panel())
    elif attention.judged and trust:
        widgets.show(attention.trust_panel())
    elif attention.judged:
        widgets.show(attention.panel())
        widgets.section(f"Examples of {model_label(models[0])}'s attention")
        options = {str(n): f"Most on: {name}" for n, name in enumerate(attention.relations)}
        choice = widgets.menu("Cases", "cases", {"": "Most concentrated"} | options, 320)
        widgets.show(attention.cases_panel(int(choice) if choice else None))
widgets.show(attention.notes_panel(trust))
