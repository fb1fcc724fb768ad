"""Figures of heads."""

import numpy as np
import plotly.graph_objects as go

from canviz.arrays import Array
from canviz.charts.style import DIVERGING, figure, labelled


def effect_matrix(
    effect: Array, error: Array, level: Array | None, heads: list[str], relations: list[str]
) -> go.Figure:
    """Arrays are [heads, relations]. `level` is the mean gate, for heads that have one."""
    texts = [
        [
            "too few" if np.isnan(e) else f"{e:+z.3f}<br>± {1.96 * s:.3f}"
            for e, s in zip(*row, strict=True)
        ]
        for row in zip(effect, error, strict=True)
    ]
    reach = max(float(np.nan_to_num(np.abs(effect)).max()), 0.25)
    chart = _matrix(np.nan_to_num(effect), texts, heads, relations, zmin=-reach, zmax=reach)
    if level is not None:
        means = [["unknown" if np.isnan(mean) else f"{mean:.2f}" for mean in row] for row in level]
        hover = "Mean gate here: %{customdata}<extra></extra>"
        chart.data[0].update(customdata=means, hovertemplate=hover, hoverinfo=None)
    return chart


def lift_matrix(lift: Array, heads: list[str], groups: list[str]) -> go.Figure:
    """[heads, groups]: attention as a multiple of an even share, coloured by its logarithm."""
    texts = [["too few" if np.isnan(v) else f"{v:.1f}\u00d7" for v in row] for row in lift]
    return _matrix(np.nan_to_num(np.log2(lift.clip(1e-3))), texts, heads, groups, zmin=-3, zmax=3)


def similarity_matrix(similarity: Array) -> go.Figure:
    """How alike each pair of heads is."""
    heads = [f"Head {number + 1}" for number in range(len(similarity))]
    texts = [["" if np.isnan(value) else f"{value:.2f}" for value in row] for row in similarity]
    return _matrix(similarity, texts, heads, heads, zmin=0, zmax=1, colorscale="Blues")


def _matrix(
    shades: Array, texts: list[list[str]], rows: list[str], columns: list[str], **scale: object
) -> go.Figure:
    cells = go.Heatmap(
        z=shades,
        text=texts,
        texttemplate="%{text}",
        textfont_size=13,
        hoverinfo="skip",
        xgap=3,
        ygap=3,
        showscale=False,
        **({"colorscale": DIVERGING} | scale),
    )
    x, y = labelled(columns, side="top"), labelled(rows, autorange="reversed")
    x["ticktext"] = [
        text.replace(" ", "<br>", 1) if len(text) > 10 else text for text in x["ticktext"]
    ]
    return figure([cells], 75 + 40 * len(rows), x, y)
