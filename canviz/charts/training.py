"""Figures of a run's training table."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.arrays import Array
from canviz.charts.style import HURTS, figure, labelled, upright_guide


def curves(
    records: dict[str, pd.DataFrame],
    columns: dict[str, str],
    colours: dict[str, str],
    title: str,
    log: bool = False,
) -> go.Figure:
    """A line for each model and column. `columns` gives the words after the model's label."""
    lines = [
        go.Scatter(
            x=known["step"],
            y=known[column],
            name=f"{label} {words}".strip(),
            mode="lines" if len(known) > 1 else "markers",
            line={"color": colours[label], "dash": dash},
            hovertemplate="step %{x}: %{y:.4g}",
        )
        for label, table in records.items()
        for (column, words), dash in zip(columns.items(), ("solid", "dot"), strict=False)
        if column in table and len(known := table.dropna(subset=column))
    ]
    y = {"title": title} | ({"type": "log", "exponentformat": "power", "dtick": 1} if log else {})
    return figure(lines, 290, {"title": "Step", "zeroline": False}, y, showlegend=True)


def saturation_map(
    records: pd.DataFrame,
    died: pd.Series,
    groups: list[str],
    gates: list[Array],
    best_step: int | None,
) -> go.Figure:
    """Gate by step: the share open minus the share shut, marked where a gate stuck for good.
    `gates` has the numbers of those in each of `groups`."""
    lean = np.stack(records["gate_open"].tolist()) - np.stack(records["gate_shut"].tolist())
    cells = go.Heatmap(
        z=lean.T,
        x=records["step"],
        zmin=-1,
        zmax=1,
        colorscale=[[0, "#6A51A3"], [0.5, "rgba(200,200,200,0.15)"], [1, "#E69F00"]],
        colorbar={
            "tickvals": [-1, 0, 1],
            "ticktext": ["all shut", "even", "all open"],
            "thickness": 12,
        },
        hovertemplate="step %{x}: %{z:.2f}<extra></extra>",
    )
    marks = go.Scatter(
        x=died,
        y=died.index,
        name="stuck from here on",
        mode="markers",
        marker={"color": HURTS, "size": 6, "line": {"color": "white", "width": 1}},
        hovertemplate="stuck from step %{x}<extra></extra>",
        showlegend=True,
        cliponaxis=False,
    )
    y = labelled(groups, range=[lean.shape[1] - 0.5, -0.5])
    y["tickvals"] = [numbers.mean() for numbers in gates]
    last = int(records["step"].max())
    title = (
        "Step" if best_step in (last, None) else "Step (the dashed line marks the saved weights)"
    )
    x = {"title": title, "showgrid": False, "range": [0, last]}
    return figure([cells, marks], 520, x, y, shapes=[upright_guide(best_step or last)])
