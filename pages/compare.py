"""Which model is better, and how sure are we?"""

import streamlit as st

from canviz.report.html import part
from canviz.report.wording import fixed, model_label, with_interval
from canviz.ui import viewer, widgets
from canviz.ui.case_links import open_case

explorer, models = viewer.explorer(), viewer.models()
wording = explorer.wording


def every_model() -> None:
    table = explorer.metrics().sort_values("auc", ascending=False)
    rows = [
        [
            model_label(name),
            explorer.architecture(name).description,
            *(fixed(row[metric], 4) for metric in ("auc", "gauc", "log_loss")),
            f"{row['parameters']:,.0f}",
        ]
        for name, row in table.iterrows()
    ]
    header = ["Model", "What it is", "AUC", "GAUC", "Log loss", "Parameters"]
    st.html(part("table", header, rows, [explorer.colours[name] for name in table.index], left=2))


st.title("Compare", anchor=False)
if len(models) == 1:
    widgets.answer("This run has one model, so there is nothing to compare it with.")
    every_model()
    st.stop()

comparison = explorer.compare(*models)
one, other = map(model_label, models)
for warning in explorer.manifest.source.warnings:
    widgets.notice(warning)
widgets.answer(comparison.verdict())

table = comparison.table()
names = {"auc": "AUC", "gauc": "GAUC", "log_loss": "Log loss (lower is better)"}
rows = [
    [
        name,
        *(fixed(table[model][key], 4) for model in models),
        with_interval(getattr(comparison.difference, key)),
    ]
    for key, name in names.items()
]
st.html(part("table", ["Metric", one, other, f"{one} minus {other}"], rows))
widgets.caption(
    f"Intervals come from resampling {wording.user}s. They leave out chance in training: another "
    "seed gives another pair of models."
)

left, right = st.columns(2, gap="medium")
with left:
    widgets.section(
        "Case by case", "A sample, and the largest disagreements. Click a point to open its case."
    )
    widgets.chart(comparison.figure(), "scatter", open_case)
with right:
    against = (
        "real outcomes" if wording.score == "probability" else "this run's own mix of negatives"
    )
    widgets.section("Calibration", f"Against {against}. On the dashed line is best.")
    widgets.chart(comparison.calibration_figure(), "calibration")

widgets.section("Every model")
every_model()
widgets.caption(f"{wording.score_meaning} {explorer.coverage()}")
