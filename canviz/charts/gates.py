"""Figures of gates. A clickable mark carries its gate's dimension."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.arrays import Array, ratio
from canviz.charts.style import (
    HELPS,
    HURTS,
    NEUTRAL,
    STATE_COLOURS,
    figure,
    guide,
    labelled,
    level_guide,
    literal,
    upright_guide,
)

_DENSITY = [[0, "rgba(43,131,198,0)"], [0.15, "rgba(43,131,198,0.45)"], [1, "rgba(43,131,198,1)"]]


def _states(gates: pd.DataFrame) -> pd.Series:
    return gates["state"].fillna("not_judged")


def _hover(gates: pd.DataFrame) -> dict[str, Any]:
    texts = []
    for gate, state in zip(gates.itertuples(), _states(gates), strict=True):
        head = f", head {gate.head}" if gate.kind == "behaviour" else ""
        text = f"Gate {gate.dimension}{head}, {literal(gate.field)}: "
        text += state.replace("_", " ")
        if not np.isnan(gate.mean):
            text += f"<br>mean {gate.mean:.2f}, shut {gate.shut:.0%}, open {gate.open:.0%}"
        if not np.isnan(getattr(gate, "logit", np.nan)):
            text += f"<br>mean before the sigmoid {gate.logit:,.1f}"
        texts.append(text)
    dimension = gates[["dimension"]].to_numpy().tolist()
    return {"customdata": dimension, "hovertext": texts, "hoverinfo": "text"}


def _by_dimension(
    traces: list[Any], gates: pd.DataFrame, height: int, y: dict[str, Any], **layout: Any
) -> go.Figure:
    """Dimensions across, with the heads named and ruled apart."""
    heads = gates.groupby("head")["dimension"].agg(["min", "max"])
    x = {
        "tickvals": heads.mean(axis=1).tolist(),
        "ticktext": [
            f"Head {head}: gates {a} to {b}" if len(heads) > 1 else f"Gates {a} to {b}"
            for head, (a, b) in heads.iterrows()
        ],
        "range": [-0.6, len(gates) - 0.4],
        "showgrid": False,
        "zeroline": False,
    }
    if len(heads) > 1 and gates["kind"].iloc[0] != "behaviour":
        x["ticktext"] = [literal(name) for name in gates.groupby("head")["field"].first()]
    rules = [upright_guide(first - 0.5) for first in heads["min"].iloc[1:]]
    return figure(traces, height, x, y, **layout | {"shapes": rules + layout.get("shapes", [])})


def _marks(gates: pd.DataFrame, x: str, y: str, size: int) -> list[go.Scatter]:
    symbols = {"stuck_shut": "triangle-down", "stuck_open": "triangle-up", "constant": "square"}
    symbols["not_judged"] = "circle-open"
    return [
        go.Scatter(
            x=group[x],
            y=group[y],
            name=f"{state.replace('_', ' ')} ({len(group)})",
            mode="markers",
            marker={"color": colour, "size": size, "symbol": symbols.get(state, "circle")},
            unselected={"marker": {"opacity": 1}},
            cliponaxis=False,
            showlegend=True,
            legendrank=rank,
            **_hover(group),
        )
        # In reverse, so that stuck gates are drawn on top.
        for rank, (state, colour) in reversed(list(enumerate(STATE_COLOURS.items())))
        if len(group := gates[_states(gates) == state])
    ]


def value_distributions(
    gates: pd.DataFrame, counts: Array, lines: Array, limits: tuple[float, float]
) -> go.Figure:
    """A column for each gate: its histogram between its `limits` as shading, and its mean as a
    mark. `lines` are shares of the way from one limit to the other."""
    edges, levels = np.linspace(*limits, counts.shape[1] + 1), np.interp(lines, (0, 1), limits)
    return _distributions(gates.assign(centre=gates["mean"]), counts, edges, levels, "Gate value")


def logit_distributions(
    gates: pd.DataFrame, counts: Array, reach: float, lines: Array
) -> go.Figure:
    """The same before the sigmoid, on an arcsinh scale: even near zero, logarithmic far from it.

    `counts` run from -`reach` to `reach` on that scale, and the column `logit` holds the means.
    """
    edges, centre = np.linspace(-reach, reach, counts.shape[1] + 1), np.arcsinh(gates["logit"])
    filled = np.flatnonzero(counts.any(0))
    held = np.concatenate(
        [np.arcsinh([-10, 10]), edges[filled], edges[filled + 1], centre.dropna()]
    )
    drawn = _distributions(
        gates.assign(centre=centre), counts, edges, np.arcsinh(lines), "Before the sigmoid"
    )
    steps = [1, 3, 10, 30] if np.abs(held).max() < np.arcsinh(100) else 10 ** np.arange(1, 8)
    ticks = np.concatenate([-np.flip(steps), [0], steps])
    return drawn.update_yaxes(
        range=[held.min(), held.max()],
        tickvals=np.arcsinh(ticks),
        ticktext=[f"{tick:,}".replace("-", "\u2212") for tick in ticks],
    )


def _distributions(
    gates: pd.DataFrame, counts: Array, edges: Array, lines: Array, title: str
) -> go.Figure:
    span = float(edges[0]), float(edges[-1])
    centres = (edges[:-1] + edges[1:]) / 2
    share = ratio(counts, counts.sum(1, keepdims=True))
    shading = go.Heatmap(
        z=share.T, y=centres, zmin=0, zmax=0.6, colorscale=_DENSITY, showscale=False, xgap=2
    ).update(hoverinfo="skip")
    # A heatmap cannot be clicked, so an invisible bar lies over each column.
    targets = go.Bar(
        x=gates["dimension"],
        y=[span[1] - span[0]] * len(gates),
        base=span[0],
        marker_color="rgba(0,0,0,0)",
        showlegend=False,
        **_hover(gates),
    )
    marks = _marks(gates, "dimension", "centre", 9)
    y = {"title": title, "range": list(span), "showgrid": False, "zeroline": False}
    shapes = [level_guide(level) for level in lines.tolist()]
    return _by_dimension([shading, targets, *marks], gates, 330, y, shapes=shapes, bargap=0)


def end_shares(gates: pd.DataFrame, shut: str, opened: str) -> go.Figure:
    """How often each gate is shut, and how often open. `shut` and `opened` say what that is."""
    bars = [
        go.Bar(
            x=gates["dimension"],
            y=sign * gates[column],
            name=name,
            marker_color=colour,
            unselected={"marker": {"opacity": 1}},
            **_hover(gates),
        )
        for column, sign, name, colour in (
            ("open", 1, opened, "#E69F00"),
            ("shut", -1, shut, "#6A51A3"),
        )
    ]
    ticks = {"tickvals": [-1, -0.5, 0, 0.5, 1], "ticktext": ["100%", "50%", "0", "50%", "100%"]}
    y = {"title": "Share of its values", "range": [-1.03, 1.03]} | ticks
    return _by_dimension(bars, gates, 240, y, barmode="relative")


def shut_against_open(gates: pd.DataFrame) -> go.Figure:
    """Each gate's share shut against its share open."""
    axis = {"range": [-0.03, 1.03], "tickformat": ".0%", "zeroline": False}
    return figure(
        _marks(gates, "shut", "open", 10),
        360,
        axis | {"title": "Share shut"},
        axis | {"title": "Share open"},
        shapes=[guide(x0=0, y0=1, x1=1, y1=0)],
    )


def gradients(gates: pd.DataFrame) -> go.Figure:
    """Each gate's gradient against the slope of its sigmoid."""
    floored = gates.assign(slope=gates["slope"].clip(1e-9), gradient=gates["gradient"].clip(1e-12))
    axis = {"type": "log", "exponentformat": "power", "dtick": 1}
    if floored["slope"].min() < 1e-6:
        axis["dtick"] = 2
    return figure(
        _marks(floored, "slope", "gradient", 10),
        360,
        axis | {"title": "Mean g(1 \u2212 g): what the sigmoid lets through"},
        axis | {"title": "Gradient that arrives"},
    )


def prices(gates: pd.DataFrame, change: Array) -> go.Figure:
    """The change in log loss with each gate frozen alone."""
    bars = go.Bar(
        x=gates["dimension"],
        y=change,
        marker_color=np.where(change > 0, HELPS, np.where(change < 0, HURTS, NEUTRAL)),
        unselected={"marker": {"opacity": 1}},
        **_hover(gates),
    )
    y = {"title": "Rise in log loss", "exponentformat": "none"}
    return _by_dimension([bars], gates, 260, y, showlegend=False)


def loads(load: Array, routers: list[str]) -> go.Figure:
    """[routers, experts]: each expert's weight. NaN where a router has fewer experts."""
    cells = go.Heatmap(
        z=load,
        zmin=0,
        zmax=float(np.nan_to_num(load).max()) or 1,
        colorscale="Blues",
        text=[["" if np.isnan(share) else f"{share:.0%}" for share in row] for row in load],
        texttemplate="%{text}" if load.shape[1] <= 32 else None,
        textfont_size=13,
        hovertemplate="%{z:.2%}<extra></extra>",
        hoverongaps=False,
        xgap=3,
        ygap=3,
        showscale=False,
    )
    word = "Expert " if load.shape[1] <= 12 else ""
    x = labelled([f"{word}{number}" for number in range(load.shape[1])], side="top")
    return figure([cells], 60 + 40 * len(routers), x, labelled(routers, autorange="reversed"))


def both_targets(gates: pd.DataFrame, other: Array, names: tuple[str, str]) -> go.Figure:
    """Each gate's mean for the first target, beside `other`, its mean for the second."""
    bars = [
        go.Bar(
            x=gates["dimension"],
            y=means,
            name=literal(name),
            marker_color=colour,
            hovertemplate="%{y:.2f}",
        )
        for means, name, colour in zip(
            (gates["mean"], other), names, ("#2B83C6", "#E69F00"), strict=True
        )
    ]
    return _by_dimension(bars, gates, 320, {"title": "Mean gate", "range": [0, 1]})
