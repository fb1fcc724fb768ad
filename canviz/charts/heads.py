"""Figures of heads."""

import numpy as np
import plotly.graph_objects as go

from canviz.arrays import Array
from canviz.charts.style import DIVERGING, figure, labelled


def effect_matrix(
    effect: Array, error: Array, level: Array, heads: list[str], relations: list[str]
) -> go.Figure:
    """Arrays are [heads, relations]."""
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
        customdata=[
            ["unknown" if np.isnan(mean) else f"{mean:.2f}" for mean in row] for row in level
        ],
        hovertemplate="Mean gate here: %{customdata}<extra></extra>",
        xgap=3,
        ygap=3,
        showscale=False,
    )
    x, y = labelled(relations, side="top"), labelled(heads, autorange="reversed")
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
