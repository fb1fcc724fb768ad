"""When did it go wrong?"""

import streamlit as st

from canviz.charts.training import curves
from canviz.report.standing import beside_rules
from canviz.report.wording import model_label
from canviz.ui import viewer, widgets

explorer, models = viewer.explorer(), viewer.models()
histories = [explorer.training(model) for model in models]
records = {model_label(history.model): history.table() for history in histories}
CHARTS = (
    ("Validation AUC", {"validation_auc": ""}, False),
    ("Log loss", {"validation_loss": "validation", "loss": "training"}, False),
    ("Gradient norm", {"gradient_attention": "attention", "gradient_gates": "gates"}, True),
    ("Gradient norm", {"gradient_tower": "tower", "gradient_embeddings": "embeddings"}, True),
    ("Attention on the top behaviour", {"top_attention": ""}, False),
    ("Share of gate values near 0 or 1", {"saturated": ""}, False),
)

st.title("Training", anchor=False)
viewer.warn()
widgets.answer(*(history.verdict() for history in histories))
widgets.caption(beside_rules(explorer.aucs(models), explorer.rules))

gated = [history for history in histories if history.follows_gates]
left, right = st.columns(2, gap="medium")
with left:
    for history in gated:
        widgets.section(
            f"{model_label(history.model)}'s gates, step by step",
            "A row is one gate, read on the same few cases, so counts can differ "
            "slightly from the Gates page.",
        )
        widgets.chart(history.figure(), f"saturation of {history.model}")
    if not gated:
        viewer.offers(models[0], "gates")
heights = [2 * len(gated), 0]  # in charts: a map of gates is as tall as two
for number, (title, columns, log) in enumerate(CHARTS):
    figure = curves(records, columns, explorer.label_colours, title, log)
    if figure.data:
        side = heights.index(min(heights))
        heights[side] += 1
        with (left, right)[side]:
            widgets.chart(figure, f"curve {number}")
