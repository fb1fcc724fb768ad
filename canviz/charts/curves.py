"""A measure against a setting, and estimates with their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.charts.style import NEUTRAL, figure, labelled, literal, upright_guide


@dataclass(frozen=True)
class Curve:
    """One line of a chart."""

    name: str
    values: Sequence[float]
    colour: str
    dash: str = "solid"
    right: bool = False  # on an axis of its own
    low: Sequence[float] | None = None
    high: Sequence[float] | None = None


def setting_curves(
    settings: Sequence[str],
    curves: Sequence[Curve],
    x_title: str,
    y: dict[str, Any],
    right: dict[str, Any] | None = None,
) -> go.Figure:
    """The settings stand evenly spaced, whatever their values."""
    lines = [
        go.Scatter(
            x=np.arange(len(settings)),
            y=curve.values,
            error_y=_whiskers(curve.values, curve.low, curve.high),
            name=literal(curve.name),
            mode="lines+markers",
            line={"color": curve.colour, "dash": curve.dash},
            yaxis="y2" if curve.right else "y",
            hovertemplate="%{y:.4~f}",
        )
        for curve in curves
    ]
    beside = {"overlaying": "y", "side": "right", "showgrid": False, "zeroline": False}
    beside |= {"automargin": True, "fixedrange": True, "rangemode": "tozero", "tickmode": "auto"}
    x = labelled(list(settings), title=x_title)
    return figure(lines, 360, x, y, yaxis2=beside | (right or {}), showlegend=True)


def intervals(
    table: pd.DataFrame, title: str, colours: tuple[str, str], tick_format: str = "+.4~f"
) -> go.Figure:
    """A row each of `difference`, `low` and `high`, carrying its number in the table.

    One whose interval lies above zero takes the first colour; below, the second.
    """
    side = np.select([table["low"] > 0, table["high"] < 0], [0, 1], 2)
    rows, marks = np.arange(len(table)), []
    for number, colour in enumerate((*colours, NEUTRAL)):
        group = table[side == number]
        marks.append(
            go.Scatter(
                x=group["difference"],
                y=rows[side == number],
                error_x=_whiskers(group["difference"], group["low"], group["high"]),
                customdata=rows[side == number, None].tolist(),
                mode="markers",
                marker={"color": colour, "size": 10},
                unselected={"marker": {"opacity": 1}},
                hovertemplate=f"%{{x:{tick_format}}}<extra></extra>",
            )
        )
    x = {
        "title": title,
        "zeroline": False,
        "tickformat": tick_format.lstrip("+"),
        "rangemode": "tozero",
    }
    width = table["high"] - table["low"]
    if (width > 4 * width.median()).any():  # one vague estimate should not flatten the others
        usual = table[width <= 4 * width.median()]
        ends = np.concatenate([[0], usual["low"], usual["high"], table["difference"].dropna()])
        x["range"] = [ends.min() - np.ptp(ends) / 5, ends.max() + np.ptp(ends) / 5]
    y = labelled([str(name) for name in table.index], range=[len(table) - 0.4, -0.6])
    margin = {"l": 8, "r": 16, "t": 8, "b": 8}
    return figure(
        marks,
        90 + 30 * len(table),
        x,
        y,
        showlegend=False,
        shapes=[upright_guide(0)],
        margin=margin,
    )


def _whiskers(values: Any, low: Any, high: Any) -> dict[str, Any] | None:
    if low is None:
        return None
    above, below = np.subtract(high, values), np.subtract(values, low)
    return {"array": above, "arrayminus": below, "thickness": 1.5, "width": 3}
