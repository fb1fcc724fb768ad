"""What does each head respond to? Which could go?"""

import numpy as np
import streamlit as st

from canviz.analysis.bootstrap import Estimate
from canviz.analysis.heads import MIN_CONTRAST, REGROUPINGS, REINITIALISATIONS
from canviz.charts.heads import similarity_matrix
from canviz.report.wording import count, fixed, with_interval
from canviz.ui import viewer, widgets
from canviz.ui.case_links import case_list
from canviz.views.heads import Heads

st.title("Heads", anchor=False)
explorer, model = viewer.explorer(), viewer.model_with("heads")
anatomy = explorer.anatomy(model)
viewer.warn(of_everything=False)
with widgets.progress() as progress:
    heads = Heads(explorer, model, progress)
    study, table = heads.study, heads.table()
labels = explorer.head_labels(model)

widgets.answer(heads.verdict())
if np.isnan(study.mean).all():  # no case has a history
    st.stop()
widgets.chart(heads.figure(), "effects")
naming = (
    f"To earn a name, a head must stand out from the others by over {MIN_CONTRAST}, by more than "
    f"in any of {REINITIALISATIONS} re-initialised networks ({study.reinitialised_bar:.2f}), "
    f"and by more than in 95% of {REGROUPINGS} random regroupings of its dimensions "
    f"({study.regrouped_bar:.2f}). "
)
comparable = study.judged & (anatomy.heads > 1)
if not (anatomy.rescores and comparable.any()):
    naming = ""
widgets.caption(
    "How much wider a head's gates open when a behaviour relates to the candidate in that way, "
    f"with 95% intervals by {explorer.wording.user}, over {count(int(study.cases), 'case')}. "
    f"{naming}Heads share one attention, and each behaviour type has its own "
    "heads."
)

widgets.section(
    "Which could go?",
    "The trained model with one head shut, not retrained. Redundancy is the share of a head's "
    "variation that the other heads predict.",
)
rows = [
    [
        label,
        head["name"] if isinstance(head["name"], str) else "none" if tested else "not judged",
        fixed(head["mean_gate"], 2),
        fixed(head["redundancy"], 2),
        with_interval(Estimate(head["auc_change"], head["auc_low"], head["auc_high"], 0))
        if anatomy.rescores and not np.isnan(head["mean_gate"])
        else "unknown",
    ]
    for label, head, tested in zip(
        labels,
        table.to_dict("records"),
        np.repeat(comparable & anatomy.rescores, anatomy.heads),
        strict=True,
    )
]
widgets.table(["Head", "Name", "Mean gate", "Redundancy", "Change in AUC without it"], rows, left=2)

left, right = st.columns(2, gap="large")
with right:
    widgets.section("Where a head matters most")
    options = {str(number): label for number, label in enumerate(labels)}
    head = int(widgets.select("Head", "head", options, label_visibility="collapsed"))
    if viewer.offers(model, "rescoring"):
        changes = "Change in logit", heads.prices.head_case_changes[:, head]
        case_list(heads.prices.head_cases[:5, head], "head cases", values=changes)
with left:
    sequence = head // study.mean.shape[1]
    widgets.section(
        "How alike the heads are",
        f"In “{anatomy.unit_names[sequence]}”: 1 means that two heads' gates move together, 0 that "
        "they are unrelated (linear CKA).",
    )
    if np.isnan(study.similarity[sequence]).all():
        widgets.text("Its gates do not vary on these cases, so there is nothing to compare.")
    else:
        widgets.chart(similarity_matrix(study.similarity[sequence]), "similarity")
