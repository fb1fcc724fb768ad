"""The Gates page's panels: one gate, what freezing costs, and a live trial."""

import numpy as np
import streamlit as st

from canviz.analysis.bootstrap import Difference
from canviz.analysis.gate_health import STUCK, GateHealth
from canviz.analysis.thresholds import DEFAULT_THRESHOLDS, Thresholds
from canviz.anatomy import UNLABELLED
from canviz.arrays import Array, ratio
from canviz.report import verdicts
from canviz.report.html import part
from canviz.report.wording import count, fixed, quoted, shortened, with_interval
from canviz.ui import url, widgets
from canviz.ui.case_links import case_list
from canviz.views.gates import Gates

FREEZING = (
    "Freezing shows what this trained model relies on. Nothing is retrained, so it does not show "
    "what saturation cost in training."
)
_STEPS = {
    "shut": ("Shut below", (0.01, 0.02, 0.05, 0.1, 0.2, 0.3)),
    "open": ("Open above", (0.7, 0.8, 0.9, 0.95, 0.98, 0.99)),
    "stuck": ("Stuck on this share", (0.8, 0.9, 0.95, 0.99, 0.999, 1)),
    "constant": ("Constant under this spread", (0.001, 0.005, 0.01, 0.02, 0.05)),
    "selective": ("Selective from this gap", (0.1, 0.15, 0.25, 0.4, 0.5)),
    "switching": ("Switching from this share", (0.5, 0.6, 0.7, 0.8, 0.9)),
}


def thresholds() -> Thresholds:
    with st.popover("Thresholds"):
        chosen = {
            name: widgets.slider(label, name, steps, getattr(DEFAULT_THRESHOLDS, name))
            for name, (label, steps) in _STEPS.items()
        }
    return Thresholds(**chosen)


def choose_gate(dimension: int) -> None:
    url.update(gate=dimension)


def freeze_table(prices: dict[str, Difference], subject: str) -> None:
    rows = [
        [
            f"Frozen {freeze}".replace("its", "their" if subject == "All gates" else "its"),
            with_interval(p.auc),
            with_interval(p.log_loss),
        ]
        for freeze, p in prices.items()
    ]
    st.html(part("table", [subject, "Change in AUC", "Change in log loss"], rows))


def one_gate(gates: Gates, unit: str | None, dimension: int) -> None:
    number = gates.gate_number(dimension, unit)
    gate, profile, names = gates.table().loc[number], gates.profile, gates.space.item_names
    anatomy, place = gates.space.anatomy(gates.model), ""
    shares = f"Shut in {gate['shut']:.1%} of cases, and open in {gate['open']:.1%}."
    if anatomy.has_heads:
        place = f"Head {gate['head']}. "
        if gate["field"] != UNLABELLED:
            place = f"Head {gate['head']}, on the field {quoted(str(gate['field']))}. "
        shares = f"Shut on {gate['shut']:.1%} of behaviours, and open on {gate['open']:.1%}."
    if anatomy.has_heads and not np.isnan(gate["shut_attention"]):
        shares = (
            f"Shut on {gate['shut']:.1%} of behaviours, which get {gate['shut_attention']:.1%} of "
            f"the attention; open on {gate['open']:.1%}, which get {gate['open_attention']:.1%}."
        )
    state = gate["state"].replace("_", " ") if isinstance(gate["state"], str) else "not judged"
    widgets.section(f"Gate {dimension}: {state}", f"{place}Mean {gate['mean']:.2f}. {shares}")
    for end, (column, verb) in enumerate(zip(st.columns(2), ("open", "close"), strict=True)):
        with column:
            items = zip(
                profile.top_items[number, end], profile.top_item_values[number, end], strict=True
            )
            rows = [
                [shortened(names[item], 48), f"{value:.2f}"] for item, value in items if item >= 0
            ]
            header = [
                f"{'Past items' if anatomy.has_heads else 'Candidates'} that {verb} it most",
                "Mean gate",
            ]
            st.html(part("table", header, rows[:5] or [["No item is common enough to tell", ""]]))
            values = "Mean gate", profile.top_case_values[number, end]
            case_list(
                profile.top_cases[number, end, :5],
                f"{verb} cases",
                f"Cases that {verb} it most",
                values,
            )
    if anatomy.rescores:
        freeze_table(gates.freeze(dimension, unit), f"Gate {dimension}")
        widgets.caption(f"On {count(int(gates.prices.cases), 'case')}. {FREEZING}")


def trial(gates: Gates) -> None:
    widgets.caption(
        "Soften or shift every gate of the trained model, for this view only. The tower was "
        "trained on the gates as they are, so this shows sensitivity, not what retraining "
        "would give."
    )
    left, right = st.columns(2, gap="large")
    with left:
        steps = (0.1, 0.2, 0.5, 1, 1.5, 2, 3, 5, 10, 20, 50)
        temperature = widgets.slider("Divide the gate logits by", "temperature", steps, 1)
    with right:
        shift = widgets.slider("Then add", "shift", (-8, -4, -2, -1, -0.5, 0, 0.5, 1, 2, 4, 8), 0)
    if (temperature, shift) == (1, 0):
        widgets.text("Move a slider to try a change.")
        return
    result = gates.trial(temperature, shift)
    widgets.text(verdicts.reliance("This change", result.change))
    rows = [
        [
            name,
            _stuck(health, gates.thresholds),
            *(fixed(_overall(health, share), 0, "%") for share in (health.shut, health.open)),
            fixed(_overall(health, health.mean), 2),
        ]
        for name, health in (("As trained", result.before), ("Changed", result.after))
    ]
    header = [
        f"On {count(int(result.after.cases), 'case')}",
        "Stuck gates",
        "Shut",
        "Open",
        "Mean gate",
    ]
    st.html(part("table", header, rows))


def _stuck(health: GateHealth, thresholds: Thresholds) -> str:
    states = health.states(thresholds)[health.judged]
    return f"{np.isin(states, STUCK).sum()} of {states.size}" if states.size else "not judged"


def _overall(health: GateHealth, values: Array) -> float:
    """The mean of values [units, width] over all behaviours, so that a rare unit counts little."""
    return float(ratio(np.nansum(values.mean(1) * health.behaviours), health.behaviours.sum()))
