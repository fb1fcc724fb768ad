"""Which dimensions are stuck, and does it cost anything?"""

import streamlit as st

from canviz.analysis.gate_prices import FREEZES
from canviz.api.checkup import findings, remedy_lines
from canviz.api.gates import Gates
from canviz.api.targets import Targets
from canviz.charts import gates as charts
from canviz.report import verdicts
from canviz.report.html import part
from canviz.report.wording import count
from canviz.tables.export import safe_csv
from canviz.ui import gate_detail, url, viewer, widgets
from canviz.ui.gate_detail import FREEZING, choose_gate

st.title("Gates", anchor=False)
explorer, model = viewer.explorer(), viewer.model_with("gates")
anatomy = explorer.anatomy(model)
opening = st.container()
with st.container(horizontal=True, vertical_alignment="bottom"):
    unit = viewer.unit(anatomy.unit_names, "Behaviour type" if anatomy.has_heads else "Field")
    where, thresholds = viewer.where(), gate_detail.thresholds()

with widgets.progress() as progress:
    gates = Gates(explorer, model, where, thresholds, progress)
    with opening:
        subject = "Freezing every gate at its mean"
        kept = [verdicts.reliance(subject, gates.freeze()[FREEZES[0]])] if anatomy.rescores else []
        widgets.answer(gates.verdict(), *kept)
    table = gates.table(explorer.gate_unit(model, unit))
    sections = {
        "values": "Values",
        "logits": "Before the sigmoid",
        "gradients": "Saturation and gradient",
        "cost": "Cost",
        "trial": "Try a change",
    } | ({"targets": "Both targets"} if anatomy.second_target else {})
    section = widgets.switch("Section", "tab", sections)
    if section in ("values", "logits"):
        widgets.chart(gates.figure(unit, section == "logits"), section, choose_gate)
        widgets.chart(
            charts.end_shares(table, thresholds.shut, thresholds.open), "ends", choose_gate
        )
        widgets.caption(
            "Each column is one gate: shading shows where its values fall, and the mark is their "
            f"mean. Shares are over all {count(int(gates.health.cases), 'case')}, and shading over "
            f"{int(gates.profile.cases):,}; padding never counts. Click a gate for its items, "
            "cases and cost."
        )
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
    if chosen is not None and section != "trial":
        gate_detail.one_gate(gates, unit, chosen)
    found = findings(explorer, model, thresholds, progress)

widgets.section("Findings", "Over all cases. A fault makes canviz check fail; a note does not.")
if found:
    st.html(part("findings", [(finding.fault, finding.advice, None) for finding in found]))
    if lines := remedy_lines(model, found):
        widgets.caption("The first of these, to paste into your recipe:")
        st.code(lines, "toml")
else:
    widgets.text(
        "Nothing found: no stuck or unmoved gates, collapsed attention, dead layers or NaN."
        if anatomy.own
        else "Nothing found: no stuck gates, collapsed attention or attention on padding."
    )
st.download_button(
    "Every gate, as CSV", lambda: safe_csv(gates.table()), f"{model}-gates.csv", on_click="ignore"
)
