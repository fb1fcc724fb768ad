"""Which dimensions are stuck, and does it cost anything?"""

import re

import streamlit as st

from canviz.analysis.gate_prices import FREEZES
from canviz.charts import gates as charts
from canviz.report import verdicts
from canviz.report.html import part
from canviz.report.wording import count, listed, quoted
from canviz.ui import gate_detail, url, viewer, widgets
from canviz.ui.gate_detail import FREEZING, choose_gate
from canviz.views.checkup import findings, remedy_lines, scope
from canviz.views.gates import Gates
from canviz.views.targets import Targets

LOGIT_SCALE = (
    "The scale is even near zero and logarithmic far from it. Each mean is over the same cases as "
    "its shading."
)
WORKED_BACK = (
    "For your own model these are worked back from the gate's values, which stop telling logits "
    "apart below about \u221269 and above about 17, so a stuck gate may lie further out."
)

st.title("Gates", anchor=False)
explorer, model = viewer.explorer(), viewer.model_with("gates")
anatomy = explorer.anatomy(model)
viewer.warn(of_everything=False)
opening = st.container()
with st.container(horizontal=True, vertical_alignment="bottom"):
    unit = viewer.unit(anatomy.unit_names, "Behaviour type" if anatomy.has_heads else "Field")
    where, thresholds = viewer.where(), gate_detail.thresholds()
    # Before any measuring: until it is drawn again, the button gives the previous choice's file.
    name = "-".join([model, "gates", *re.findall(r"\w+", (where or "").lower()[:80])])
    content = Gates(explorer, model, where, thresholds).csv
    st.download_button("Every gate, as CSV", content, f"{name}.csv", on_click="ignore")

with widgets.progress() as progress:
    gates = Gates(explorer, model, where, thresholds, progress)
    with opening:
        subject = "Freezing every gate at its mean"
        sentences = [gates.verdict()]
        if anatomy.rescores and gates.health.judged.any():
            sentences.append(verdicts.reliance(subject, gates.freeze()[FREEZES[0]]))
        widgets.answer(*sentences)
    table = gates.table(explorer.gate_unit(model, unit))
    idle = table["mean"].isna().all()
    sections = {
        "values": "Values",
        "logits": "Before the sigmoid",
        "gradients": "Saturation and gradient",
        "cost": "Cost",
        "trial": "Try a change",
    } | ({"targets": "Both targets"} if anatomy.second_target else {})
    section = widgets.switch("Section", "tab", sections)
    if idle:
        widgets.text(
            f"These cases have no {quoted(explorer.gate_unit(model, unit))} behaviours, so its "
            "gates have nothing to show."
        )
    elif section in ("values", "logits"):
        widgets.chart(gates.figure(unit, section == "logits"), section, choose_gate)
        widgets.chart(
            charts.end_shares(table, thresholds.shut, thresholds.open), "ends", choose_gate
        )
        shaded = gates.logits if section == "logits" else gates.profile
        widgets.caption(
            "Each column is one gate: shading shows where its values fall, and the mark is their "
            f"mean. Shares are over all {count(int(gates.health.cases), 'case')}, and shading over "
            f"{int(shaded.cases):,}; padding never counts. Click a gate for its items, "
            "cases and cost."
        )
        if section == "logits":
            widgets.caption(LOGIT_SCALE if anatomy.own else f"{LOGIT_SCALE} {WORKED_BACK}")
    elif section == "gradients":
        left, right = st.columns(2)
        with left:
            widgets.chart(charts.shut_against_open(table), "shut against open", choose_gate)
        with right:
            if viewer.offers(model, "rescoring"):
                arriving = table.assign(gradient=gates.profile.gradient[table.index])
                widgets.chart(charts.gradients(arriving), "gradients", choose_gate)
        widgets.caption(
            "A gate on the dashed line is always shut or open, and only one in a corner is "
            "stuck. The gradient is the root mean square, over cases, of the loss's slope at "
            "the gate's bias."
        )
    elif section == "targets":
        targets = Targets(explorer, model, progress)
        if where:
            widgets.caption("This section is over all cases, not the slice.")
        widgets.text(targets.verdict())
        widgets.chart(targets.figure(unit), "targets")
    elif not viewer.offers(model, "rescoring"):
        pass
    elif section == "cost":
        gate_detail.freeze_table(gates.freeze(), "All gates")
        widgets.section("Each gate alone, frozen at its mean", "Click a bar for its interval.")
        widgets.chart(
            charts.prices(table, gates.single_prices.log_loss[table.index]), "prices", choose_gate
        )
        widgets.caption(
            f"All gates on {count(int(gates.prices.cases), 'case')}, and each alone on "
            f"{int(gates.single_prices.cases):,}. {FREEZING}"
        )
    else:
        gate_detail.trial(gates)

    chosen = url.read("gate", lambda text: int(table["dimension"].iloc[int(text)]), None)
    if chosen is not None and section != "trial" and not idle:
        gate_detail.one_gate(gates, unit, chosen)
    found = findings(explorer, model, thresholds, progress)
    checked = scope(explorer, model, progress)

widgets.section("Findings", "Over all cases. A fault makes canviz check fail; a note does not.")
if found:
    st.html(part("findings", [(finding.fault, finding.advice, None) for finding in found]))
    if lines := remedy_lines(model, found):
        widgets.caption("The first of these, to paste into your recipe:")
        st.code(lines, "toml")
elif checked.sought:
    widgets.text(f"Nothing was found. canviz looked for {listed(checked.sought)}.")
for gap in checked.gaps:
    widgets.text(gap)
