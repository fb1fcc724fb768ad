"""What is loaded, how good is it, and what needs a look?"""

import streamlit as st

from canviz.report.html import part
from canviz.report.verdicts import RULES_NOTE
from canviz.report.wording import count, listed, model_label, quoted
from canviz.ui import url, viewer, widgets
from canviz.views.checkup import findings, scope

NOTES_SHOWN = {"attention_on_padding": "attention", "near_chance": "compare"}  # and their pages
GAPS_SHOWN = 3  # models

explorer, models = viewer.explorer(), viewer.models()
about, cases, wording = explorer.about, explorer.data.cases, explorer.wording

st.title("Overview", anchor=False)
viewer.warn()
opening = st.container()  # filled after the chart, which need not wait for the interval

left, right = st.columns([3, 2], gap="medium")
with left:
    st.html(explorer.quality_table())
with opening:
    widgets.answer(*explorer.summary_sentences(*models))
with right:
    widgets.chart(explorer.score_figure(models[0]), "scores")
widgets.caption(RULES_NOTE)

widgets.section("Cases worth opening")
cards = [
    {
        "reason": reason,
        "number": number,
        "address": url.address("case", case=number),
        "name": explorer.item_names[cases.item[number]],
        "detail": f"{wording.outcome(cases.label[number])}, after "
        f"{count(cases.history_length[number], 'behaviour')}",
        "scores": [
            (m, explorer.colours[m], explorer.score(explorer.run.logits[m][number])) for m in models
        ],
    }
    for reason, number in explorer.featured(*models).items()
]
widgets.linked(part("cards", cards), "featured")

widgets.section("What needs a look")
with widgets.progress() as progress:
    faults = [
        (
            finding.fault,
            f"{model_label(model)}: {finding.message}",
            url.address(NOTES_SHOWN.get(finding.kind, "gates"), model=model, unit=finding.unit),
        )
        for model in explorer.models
        for finding in findings(explorer, model, progress=progress)
        if finding.fault or finding.kind in NOTES_SHOWN
    ]
    scopes = [scope(explorer, model, progress) for model in explorer.models]
gaps = [" ".join(own.gaps) for own in scopes if own.gaps]
if faults:
    widgets.linked(part("findings", faults), "faults")
elif not any(own.sought for own in scopes):
    widgets.text("Nothing inside the models could be checked.")
elif gaps:
    widgets.text("No fault was found in what could be checked, which was not everything.")
else:
    widgets.text("No fault was found in what canviz can see of the models.")
for gap in gaps[:GAPS_SHOWN]:
    widgets.caption(gap)
if len(gaps) > GAPS_SHOWN:
    widgets.caption("canviz check lists what was not judged in the other models.")

schema, trained = explorer.data.schema, about.source.training_cases
types = [f"{quoted(s.name)} (the last {s.limit})" for s in schema.sequences]
widgets.section("What is loaded")
widgets.text(
    f"{quoted(about.title)}: {count(len(explorer.data.items), 'item')}, and "
    f"{count(trained, 'training case') if trained else count(len(cases), 'case')}. The models read "
    f"{count(len(types), 'behaviour sequence')}, {listed(types)}, and "
    f"{count(len(schema.fields), 'field')}: {', '.join(f.name for f in schema.fields)}."
)
widgets.caption(f"{wording.score_meaning} {explorer.coverage()} {about.credit}")
