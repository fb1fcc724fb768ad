"""What does each head respond to? Which could go?"""

import streamlit as st

from canviz.ui import viewer, widgets

st.title("Heads", anchor=False)
explorer, model = viewer.explorer(), viewer.model_with("heads")
viewer.warn(of_everything=False)
sorts = {"gate heads": "Heads of gates", "attention heads": "Heads of attention"}
sorts = {sort: words for sort, words in sorts.items() if not explorer.obstacle(sort, model)}
of_attention = len(sorts) > 1 and widgets.switch("Heads", "of", sorts) == "attention heads"
with widgets.progress() as progress:
    heads = (explorer.attention_heads if of_attention else explorer.heads)(model, progress)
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
            widgets.show(heads.detail_panel(head))
