"""A sweep's trials, with the spread over seeds."""

import math

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from canviz.charts.style import GRID, figure, literal

COLUMNS = 3


def sweep_panels(trials: pd.DataFrame, colours: dict[str, str]) -> go.Figure:
    """A panel an option: a mark for each seed, and a line through the means."""
    options = list(dict.fromkeys(trials["option"]))
    columns = min(COLUMNS, max(len(options), 1))
    rows = max(math.ceil(len(options) / columns), 1)
    titles = [literal(option or "as in the recipe") for option in options]
    panels = make_subplots(
        rows, columns, subplot_titles=titles, vertical_spacing=0.3 / rows, horizontal_spacing=0.08
    )
    named: set[str] = set()
    for number, option in enumerate(options):
        varied, place = trials[trials["option"] == option], divmod(number, columns)
        values, cell = (
            list(dict.fromkeys(varied["value"])),
            {"row": place[0] + 1, "col": place[1] + 1},
        )
        models = list(dict.fromkeys(varied["model"]))
        for turn, model in enumerate(models):
            seeds = varied[varied["model"] == model]
            across = seeds["value"].map(values.index) + 0.1 * (turn - (len(models) - 1) / 2)
            means, shared = (
                seeds["auc"].groupby(across).mean(),
                {"name": model, "legendgroup": model},
            )
            marker = {"color": colours[model], "size": 7, "opacity": 0.6}
            line = {"color": colours[model]}
            panels.add_scatter(
                x=means.index,
                y=means,
                mode="lines",
                line=line,
                showlegend=model not in named,
                hoverinfo="skip",
                **shared,
                **cell,
            )
            panels.add_scatter(
                x=across,
                y=seeds["auc"],
                text=seeds["seed"],
                mode="markers",
                marker=marker,
                showlegend=False,
                hovertemplate="seed %{text}: %{y:.4f}",
                **shared,
                **cell,
            )
            named.add(model)
        ticks = {"tickvals": list(range(len(values))), "ticktext": [literal(v) for v in values]}
        panels.update_xaxes(range=[-0.4, len(values) - 0.6], **ticks, **cell)
    style = figure([], 60 + 250 * rows, {}, {}, margin={"l": 8, "r": 8, "t": 70, "b": 8}).layout
    panels.update_layout(style).update_layout(legend_y=1 + 0.1 / rows).update_annotations(
        font_size=14
    )
    panels.update_xaxes(showgrid=False, zeroline=False, fixedrange=True)
    return panels.update_yaxes(gridcolor=GRID, fixedrange=True).update_yaxes(
        title="Test AUC", col=1
    )
