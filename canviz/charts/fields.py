"""Figures of fields that attend to one another."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from canviz.arrays import Array
from canviz.charts.style import DIVERGING, NEUTRAL, figure, labelled, literal


def pair_matrix(
    values: Array,
    fields: Sequence[str],
    title: str,
    signed: bool = False,
    marked: Array | None = None,
) -> go.Figure:
    """A row for each attending field. No field attends to itself, so the diagonal is crossed out:
    a blank would look like the strongest value on a dark page."""
    count, reach = len(fields), max(float(np.abs(values).max()), 1e-6)
    names = [name if len(name) <= 20 else f"{name[:19]}…" for name in fields]
    cells = go.Heatmap(
        z=np.where(np.eye(count, dtype=bool), np.nan, values),
        zmin=-reach if signed else 0,
        zmax=reach,
        colorscale=DIVERGING if signed else "Blues",
        hovertext=[
            [f"{literal(one)} reads {literal(other)}" for other in fields] for one in fields
        ],
        hovertemplate="%{hovertext}: %{z:.3f}<extra></extra>",
        hoverongaps=False,
        colorbar={"thickness": 10, "outlinewidth": 0, "exponentformat": "none"},
        xgap=1,
        ygap=1,
    )
    rows, columns = np.nonzero(np.zeros((1, 1)) if marked is None else marked)
    dots = go.Scatter(
        x=columns,
        y=rows,
        mode="markers",
        marker={"color": "#1f2430", "size": 5, "line": {"color": "white", "width": 1}},
        hoverinfo="skip",
    )
    diagonal = go.Scatter(
        x=np.arange(count),
        y=np.arange(count),
        mode="markers",
        marker={"symbol": "x-thin", "size": 7, "line": {"color": NEUTRAL, "width": 1}},
        hoverinfo="skip",
    )
    x = labelled(names, tickangle=-45, range=[-0.5, count - 0.5])
    y = labelled(names, range=[count - 0.5, -0.5])
    heading = {"text": title, "font": {"size": 14}, "x": 0}
    layout = {"showlegend": False, "title": heading, "plot_bgcolor": "#E4E6E9"}
    return figure([cells, dots, diagonal], 170 + 20 * max(count, 8), x, y, **layout)


def gate_bars(gates: Array, fields: Sequence[str], colour: str, title: str) -> go.Figure:
    """A bar for the gate of each field or expert."""
    bars = go.Bar(
        x=gates,
        y=np.arange(len(fields)),
        orientation="h",
        marker_color=colour,
        texttemplate="%{x:.2f}",
        textposition="outside",
        cliponaxis=False,
        hoverinfo="skip",
    )
    x = {"title": title, "range": [0, 1.1 * max(float(gates.max()), 1)]}
    return figure([bars], 110 + 26 * len(fields), x, labelled(list(fields), autorange="reversed"))
