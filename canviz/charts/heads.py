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
            "too few" if np.isnan(e) else f"{e:+z.2f} ± {1.96 * s:.3f}"
            for e, s in zip(*row, strict=True)
        ]
        for row in zip(effect, error, strict=True)
    ]
    reach = max(float(np.nan_to_num(np.abs(effect)).max()), 0.25)
    cells = go.Heatmap(
        z=np.nan_to_num(effect),
        zmin=-reach,
        zmax=reach,
        colorscale=DIVERGING,
        text=texts,
        texttemplate="%{text}",
        textfont_size=13,
        hoverinfo="skip",
        xgap=3,
        ygap=3,
        showscale=False,
    )
    if level is not None:
        means = [["unknown" if np.isnan(mean) else f"{mean:.2f}" for mean in row] for row in level]
        hover = "Mean gate here: %{customdata}<extra></extra>"
        cells.update(customdata=means, hovertemplate=hover, hoverinfo=None)
    x, y = labelled(relations, side="top"), labelled(heads, autorange="reversed")
    return figure([cells], 60 + 36 * len(heads), x, y)


def lift_matrix(lift: Array, heads: list[str], groups: list[str]) -> go.Figure:
    """[heads, groups]: attention as a multiple of an even share, coloured by its logarithm."""
    cells = go.Heatmap(
        z=np.nan_to_num(np.log2(lift.clip(1e-3))),
        zmin=-3,
        zmax=3,
        colorscale=DIVERGING,
        text=[["too few" if np.isnan(v) else f"{v:.1f}\u00d7" for v in row] for row in lift],
        texttemplate="%{text}",
        textfont_size=13,
        hoverinfo="skip",
        xgap=3,
        ygap=3,
        showscale=False,
    )
    x, y = labelled(groups, side="top"), labelled(heads, autorange="reversed")
    return figure([cells], 60 + 36 * len(heads), x, y)


def similarity_matrix(similarity: Array) -> go.Figure:
    """How alike each pair of heads is."""
    heads = [f"Head {number + 1}" for number in range(len(similarity))]
    cells = go.Heatmap(
        z=similarity,
        zmin=0,
        zmax=1,
        colorscale="Blues",
        text=[["" if np.isnan(value) else f"{value:.2f}" for value in row] for row in similarity],
        texttemplate="%{text}",
        hoverinfo="skip",
        xgap=3,
        ygap=3,
        showscale=False,
    )
    x, y = labelled(heads, side="top"), labelled(heads, autorange="reversed")
    return figure([cells], 60 + 40 * len(heads), x, y)
