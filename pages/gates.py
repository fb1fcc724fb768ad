"""Which dimensions are stuck, and does it cost anything?"""

import re

import streamlit as st

from canviz.ui import url, viewer, widgets
from canviz.views.gate_panels import GatePanels

THRESHOLDS = {
    "shut": ("Shut below", (0.01, 0.02, 0.05, 0.1, 0.2, 0.3)),
    "open": ("Open above", (0.7, 0.8, 0.9, 0.95, 0.98, 0.99)),
    "stuck": ("Stuck on this share", (0.8, 0.9, 0.95, 0.99, 0.999, 1)),
    "constant": ("Constant under this spread", (0.001, 0.005, 0.01, 0.02, 0.05)),
    "selective": ("Selective from this gap", (0.1, 0.15, 0.25, 0.4, 0.5)),
    "switching": ("Switching from this share", (0.5, 0.6, 0.7, 0.8, 0.9)),
}


def trial(panels: GatePanels) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        steps = (0.1, 0.2, 0.5, 1, 1.5, 2, 3, 5, 10, 20, 50)
        temperature = widgets.slider("Divide the gate logits by", "temperature", steps, 1)
    with right:
        shift = widgets.slider("Then add", "shift", (-8, -4, -2, -1, -0.5, 0, 0.5, 1, 2, 4, 8), 0)
    if (temperature, shift) == (1, 0):
        widgets.text("Move a slider to try a change.")
    else:
        widgets.show(panels.trial(temperature, shift))


st.title("Gates", anchor=False)
explorer, model = viewer.explorer(), viewer.model_with("gates")
viewer.warn(of_everything=False)
opening, default = st.container(), explorer.gates(model)
with st.container(horizontal=True, vertical_alignment="bottom"):
    unit, where = viewer.unit(default.units, GatePanels(default).unit_noun), viewer.where()
    with st.popover("Thresholds"):
        thresholds = {
            name: widgets.slider(label, name, steps, getattr(default.thresholds, name))
            for name, (label, steps) in THRESHOLDS.items()
        }
    # Before any measuring: until it is drawn again, the button gives the previous choice's file.
    name = "-".join([model, "gates", *re.findall(r"\w+", (where or "").lower()[:80])])
    content = explorer.gates(model, where, thresholds).csv
    st.download_button("Every gate, as CSV", content, f"{name}.csv", on_click="ignore")

with widgets.progress() as progress:
    gates = explorer.gates(model, where, thresholds, progress)
    panels = GatePanels(gates, unit)
    tab = widgets.switch("Section", "tab", panels.tabs)
    section = st.container()
    chosen = url.choice("gate", lambda text: range(gates.site(unit).width).index(int(text)), None)
    chosen = None if tab == "trial" or panels.is_idle else chosen
    # A click changes only the gate's panel, so that is drawn first, and its cost last.
    if chosen is not None:
        widgets.show(panels.one_gate(chosen))
    with opening:
        widgets.show(panels.headline())
    with section:
        widgets.show(panels.section(tab))
        if tab == "trial" and panels.can_try:
            trial(panels)
    if chosen is not None:
        with st.container(key="gate-cost"):
            widgets.show(panels.gate_cost(chosen))
    widgets.show(panels.findings())
