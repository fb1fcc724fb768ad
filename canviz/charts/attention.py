"""Figures of attention over many cases. Each takes one series a model, by its label."""

import numpy as np
import plotly.graph_objects as go

from canviz.arrays import Array
from canviz.charts.style import NEUTRAL, figure, labelled, level_guide


def lift_bars(
    series: dict[str, Array],
    groups: list[str],
    colours: dict[str, str],
    title: str,
) -> go.Figure:
    """Attention as a multiple of what an even spread would give each group."""
    spelt = "%{y:.1f}\u00d7"
    x = labelled(groups, title=title, tickangle=0)
    x["ticktext"] = [tick.replace(" ", "<br>") for tick in x["ticktext"]]
    bars = [
        go.Bar(
            x=np.arange(len(groups)),
            y=values,
            name=label,
            marker_color=colours[label],
            texttemplate=spelt if len(groups) <= 8 else None,
            textposition="outside",
            cliponaxis=False,
            hovertemplate=spelt,
        )
        for label, values in series.items()
    ]
    return figure(
        bars,
        320,
        x,
        {"title": "Multiple of an even share"},
        shapes=[level_guide(1)],
        showlegend=True,
    )


def concentration(counts: dict[str, Array], colours: dict[str, str]) -> go.Figure:
    """By model, a histogram of the share of attention on the top behaviour."""
    lines = [
        go.Scatter(
            x=np.linspace(0, 1, len(count) + 1),
            y=np.append(count, count[-1]) / max(count.sum(), 1),
            name=label,
            mode="lines",
            line={"color": colours[label], "shape": "hv"},
            hovertemplate="%{y:.1%}",
        )
        for label, count in counts.items()
    ]
    return figure(
        lines,
        320,
        {"title": "Attention on the most attended behaviour", "tickformat": ".0%"},
        {"title": "Share of sequences", "tickformat": ".0%", "rangemode": "tozero"},
        showlegend=True,
    )


def deletion_curves(
    shares: Array, curves: dict[str, Array], label: str, colour: str, top: float
) -> go.Figure:
    """How far the score moves as more behaviours are hidden, in each order."""
    styles = [(colour, "dot"), (colour, "solid"), (NEUTRAL, "dash"), (NEUTRAL, "solid")]
    lines = [
        go.Scatter(
            x=shares,
            y=curve,
            name=order,
            mode="lines",
            line={"color": shade, "dash": dash},
            hovertemplate="%{y:.2f}",
        )
        for (order, curve), (shade, dash) in zip(curves.items(), styles, strict=True)
    ]
    return figure(
        lines,
        340,
        {"title": f"Share of the history hidden from {label}", "tickformat": ".0%"},
        {"title": "Mean change in logit", "range": [0, top * 1.05]},
    )
