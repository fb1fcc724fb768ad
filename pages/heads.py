"""What does each head respond to? Which could go?"""

import streamlit as st

from canviz.ui import viewer, widgets

st.title("Heads", anchor=False)
explorer, model = viewer.explorer(), viewer.model_with("heads")
viewer.warn(of_everything=False)
with widgets.progress() as progress:
    heads = explorer.heads(model, progress)
    widgets.answer(heads.verdict())
    if heads.judged:
        widgets.show(heads.panel())
        left, right = st.columns(2, gap="large")
        with right:
            widgets.section("Where a head matters most")
            options = {str(number): label for number, label in enumerate(heads.labels)}
            head = int(widgets.menu("Head", "head", options))
            widgets.show(heads.cases_panel(head))
        with left:
            widgets.show(heads.similarity_panel(head))
