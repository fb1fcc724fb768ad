"""What every figure shares. The colours follow Okabe and Ito, to suit colour-blind readers."""

import html
from collections.abc import Mapping
from itertools import cycle
from typing import Any

import plotly.graph_objects as go

HELPS = "#009E73"
HURTS = "#D55E00"
NEUTRAL = "#8A9099"
RULE_COLOUR = "rgba(138, 144, 153, 0.45)"
GRID = "rgba(138, 144, 153, 0.22)"
GATE_SCALE = "Viridis"
DIVERGING = [(0.0, HURTS), (0.5, "#F2F2F0"), (1.0, HELPS)]
STATE_COLOURS = {
    "stuck_shut": "#D55E00",
    "stuck_open": "#E69F00",
    "constant": "#CC79A7",
    "selective": "#009E73",
    "switching": "#56B4E9",
    "graded": NEUTRAL,
    "not_judged": NEUTRAL,
}
_KIND_COLOURS = {
    "can": "#2B83C6",
    "din": "#E69F00",
    "pool": NEUTRAL,
    "can-fields": "#44AA99",
    "can-micro": "#8C6BB1",
    "dien": "#A6761D",
    "dsin": "#999933",
    "deepfm": "#56B4E9",
    "xdeepfm": "#AA4466",
}


def model_colours(kinds: Mapping[str, str]) -> dict[str, str]:
    """A kind's own colour goes to the model named after it, or else to its first."""
    # Two models of the user's own get CAN's blue and DIN's orange, if those are free.
    spare = [colour for kind, colour in _KIND_COLOURS.items() if kind not in kinds.values()]
    spare = [colour for colour in spare if colour != NEUTRAL]
    first = [colour for colour in spare if colour in (_KIND_COLOURS["can"], _KIND_COLOURS["din"])]
    rest = ["#CC79A7", *(c for c in spare if c not in first), "#6E8B3D", "#B05A3C"]
    free, others = dict(_KIND_COLOURS), cycle([*first, *rest])
    ordered = sorted(kinds, key=lambda name: name != kinds[name])
    return {name: free.pop(kinds[name], "") or next(others) for name in ordered}


def literal(text: object) -> str:
    """Plotly reads HTML in ticks and hovers, and fills in %{...}."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;")


def labelled(labels: list[str], **more: Any) -> dict[str, Any]:
    """Positions with text ticks: on a category axis, names merge and "007" turns to 7."""
    ticks = {"tickvals": list(range(len(labels))), "ticktext": [literal(t) for t in labels]}
    return ticks | {"showgrid": False, "zeroline": False} | more


def figure(
    traces: list[Any], height: int, x: dict[str, Any], y: dict[str, Any], **layout: Any
) -> go.Figure:
    """Transparent, so that it suits light and dark pages alike."""
    axis = {"gridcolor": GRID, "zerolinecolor": NEUTRAL, "automargin": True, "fixedrange": True}
    defaults = {
        "height": height,
        "margin": {"l": 8, "r": 8, "t": 30, "b": 8},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "xaxis": axis | x,
        "yaxis": axis | y,
    }
    return go.Figure(traces, defaults | layout)


def guide(**place: float | str) -> dict[str, Any]:
    """A dashed reference line."""
    return {"type": "line", "line": {"color": NEUTRAL, "width": 1, "dash": "dash"}} | place


def level_guide(y: float) -> dict[str, Any]:
    """A horizontal line across the chart."""
    return guide(xref="paper", x0=0, x1=1, y0=y, y1=y)


def upright_guide(x: float) -> dict[str, Any]:
    """A vertical line across the chart."""
    return guide(yref="paper", x0=x, x1=x, y0=0, y1=1)
