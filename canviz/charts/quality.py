"""How good the models are, and where they differ."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from canviz.arrays import Array
from canviz.charts.style import HELPS, NEUTRAL, figure, guide, literal


def score_distributions(
    scores: Array, label: Array, outcomes: tuple[str, str], title: str, height: int
) -> go.Figure:
    """A histogram of the scores for each outcome."""
    edges = np.linspace(0, min(1.0, 1.05 * float(scores.max())), 26)
    bars = [
        go.Bar(
            x=(edges[:-1] + edges[1:]) / 2,
            y=np.histogram(scores[label == outcome], edges)[0] / (label == outcome).sum(),
            name=literal(outcomes[outcome]),
            marker={"color": colour, "opacity": 0.6},
            hovertemplate="%{y:.1%}",
        )
        for outcome, colour in enumerate((NEUTRAL, HELPS))
    ]
    y = {"title": "Share of that outcome", "tickformat": ".0%"}
    return figure(bars, height, {"title": title}, y, barmode="overlay", bargap=0.05)


def calibration_curves(
    curves: dict[str, pd.DataFrame], colours: dict[str, str], score: str
) -> go.Figure:
    """By model, the observed rate against the predicted one."""
    lines = [
        go.Scatter(
            x=curve["predicted"],
            y=curve["observed"],
            name=label,
            mode="lines+markers",
            line_color=colours[label],
            hovertemplate="predicted %{x:.3f}, observed %{y:.3f}",
        )
        for label, curve in curves.items()
    ]
    top = min(1.0, 1.1 * max(c[["predicted", "observed"]].max().max() for c in curves.values()))
    return figure(
        lines,
        420,
        {"title": f"Mean {score}, by tenth of the cases", "range": [0, top]},
        {"title": "Observed share of positives", "range": [0, top]},
        shapes=[guide(x0=0, y0=0, x1=1, y1=1)],
    )


def score_scatter(
    cases: Array,
    scores: dict[str, Array],
    label: Array,
    names: Array,
    outcomes: tuple[str, str],
    score: str,
) -> go.Figure:
    """Each point carries its case number."""
    (first, across), (second, up) = scores.items()
    points = [
        go.Scatter(
            x=across[label == outcome],
            y=up[label == outcome],
            customdata=cases[label == outcome, None].tolist(),
            text=[literal(name) for name in names[label == outcome]],
            name=literal(outcomes[outcome]),
            mode="markers",
            marker={"color": colour, "size": 6, "opacity": 0.6, "symbol": symbol},
            hovertemplate="Case %{customdata[0]}: %{text}<br>%{x:.2f} and %{y:.2f}",
        )
        for outcome, colour, symbol in ((0, NEUTRAL, "x"), (1, HELPS, "circle"))
    ]
    top = min(1.0, 1.05 * float(max(across.max(), up.max())))
    return figure(
        points,
        420,
        {"title": f"{first} {score}", "range": [0, top]},
        {"title": f"{second} {score}", "range": [0, top]},
        shapes=[guide(x0=0, y0=0, x1=1, y1=1)],
    )
