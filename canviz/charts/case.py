"""Figures of one case."""

from dataclasses import dataclass

import numpy as np
import plotly.graph_objects as go

from canviz.arrays import Array, sigmoid
from canviz.charts.style import (
    DIVERGING,
    GATE_SCALE,
    HELPS,
    HURTS,
    NEUTRAL,
    figure,
    labelled,
    literal,
)

_SCORE_TICKS = np.array([0.001, 0.003, 0.01, 0.02, 0.05, *np.arange(1, 10) / 10, 0.95, 0.98, 0.99])
_WIDE_SCORE_TICKS = np.array([0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999])


@dataclass(frozen=True)
class Step:
    """One bar of a waterfall."""

    label: str
    value: float  # logits
    error: float


def waterfall(start: float, steps: list[Step], colour: str, score: str | None) -> go.Figure:
    """From the empty history to the real one. With `score` (its name), logits are not shown."""
    values = np.array([step.value for step in steps])
    levels = start + np.concatenate([[0], np.cumsum(values)])
    rows = np.arange(1, len(steps) + 1)

    def spelt(logit: Array) -> list[str]:
        if score:
            return [f"{n:.{2 if 0.1 < n < 0.99 else 3}f}" for n in sigmoid(logit).clip(max=0.999)]
        return [f"{number:.2f}" for number in logit]

    texts = [f"to {text}" for text in spelt(levels[1:])]
    if not score:
        texts = [f"{s.value:+.2f}" + (f" ± {s.error:.2f}" if s.error > 0 else "") for s in steps]
    bars = go.Bar(
        y=rows,
        x=values,
        base=levels[:-1],
        orientation="h",
        marker_color=np.where(values > 0, HELPS, HURTS),
        text=texts,
        textposition="outside",
        cliponaxis=False,
        hoverinfo="skip",
    )
    ends = go.Scatter(
        x=levels[[0, -1]],
        y=[0, len(steps) + 1],
        mode="markers+text",
        marker={"color": [NEUTRAL, colour], "size": 13, "symbol": "diamond"},
        text=spelt(levels[[0, -1]]),
        textposition="middle right",
        hoverinfo="skip",
    )
    joints = go.Scatter(
        x=[x for level in levels for x in (level, level, None)],
        y=[y for row in range(len(levels)) for y in (row, row + 1, None)],
        mode="lines",
        line={"color": NEUTRAL, "width": 1},
        hoverinfo="skip",
    )
    room = max(np.ptp(levels) * (0.2 if score else 0.45), 0.25)
    x = {"title": "Logit", "range": [levels.min() - room, levels.max() + room], "zeroline": False}
    if score:
        marked = _SCORE_TICKS if np.ptp(levels) < 2.5 else _WIDE_SCORE_TICKS
        ticks = np.log(marked / (1 - marked))
        x |= {
            "title": score.capitalize(),
            "tickvals": ticks,
            "ticktext": [f"{t:g}" for t in marked],
        }
    labels = ["With no history", *(step.label for step in steps), "With the whole history"]
    return figure(
        [joints, bars, ends],
        90 + 26 * len(labels),
        x,
        labelled(labels, range=[len(labels) - 0.4, -0.6]),
        showlegend=False,
        margin={"l": 8, "r": 8, "t": 8, "b": 8},
    )


def signed_bars(values: dict[str, float], title: str) -> go.Figure:
    """A bar for each value, coloured by its sign."""
    numbers = np.array(list(values.values()))
    bars = go.Bar(
        y=np.arange(len(values)),
        x=numbers,
        orientation="h",
        marker_color=np.where(numbers > 0, HELPS, HURTS),
        text=[f"{number:+z.2f}" for number in numbers],
        textposition="outside",
        cliponaxis=False,
        hoverinfo="skip",
    )
    reach = 1.3 * max(float(np.abs(numbers).max()), 0.01)
    x = {"title": title, "range": [-reach, reach]}
    return figure([bars], 100 + 24 * len(values), x, labelled(list(values), autorange="reversed"))


def gate_heatmap(
    gate: Array, behaviours: list[str], dimensions: list[str], limits: tuple[float, float]
) -> go.Figure:
    """A cell for each behaviour and gate."""
    cells = go.Heatmap(
        z=gate,
        zmin=limits[0],
        zmax=limits[1],
        colorscale=GATE_SCALE,
        text=[[literal(name) for name in dimensions]] * len(gate),
        hovertemplate="%{text}: %{z:.2f}<extra></extra>",
        colorbar={"title": "Gate", "thickness": 12},
    )
    y = labelled(behaviours, autorange="reversed")
    return figure([cells], 120 + 16 * max(len(gate), 6), {"title": "Dimension"}, y)


def attention_by_head(
    weights: Array, effects: Array, behaviours: list[str], heads: list[str]
) -> go.Figure:
    """`weights` [behaviours, heads] as cells, and each behaviour's removal effect as a bar."""
    reach = float(np.nan_to_num(np.abs(weights)).max(initial=0)) or 1.0
    signed = bool((weights < 0).any())
    spelt = "%{z:+.2f}" if signed or reach > 1 else "%{z:.0%}"
    cells = go.Heatmap(
        z=weights,
        zmin=-reach if signed else 0,
        zmax=reach if signed else _darkest(reach, len(behaviours)),
        colorscale=DIVERGING if signed else "Blues",
        texttemplate=spelt if len(heads) <= 16 else None,
        hovertemplate="%{z:.4f}<extra></extra>",
        hoverongaps=False,
        xgap=2,
        ygap=1,
        showscale=False,
    )
    bars = go.Bar(
        y=np.arange(len(behaviours)),
        x=effects,
        xaxis="x2",
        orientation="h",
        marker_color=np.where(effects > 0, HELPS, HURTS),
        hovertemplate="%{x:+.3f}<extra></extra>",
    )
    x = labelled(heads, side="top", domain=[0, 0.74], tickangle=0 if len(heads) <= 12 else -60)
    x["ticktext"] = [tick.replace(", ", "<br>") for tick in x["ticktext"]]
    beside = {"domain": [0.77, 1], "side": "top", "title": "Removal effect", "fixedrange": True}
    y = labelled(behaviours, range=[len(behaviours) - 0.5, -0.5])
    return figure([cells, bars], 90 + 20 * len(behaviours), x, y, xaxis2=beside, showlegend=False)


def attention_map(weight: Array, queries: list[str], keys: list[str]) -> go.Figure:
    """[queries, keys]: where each token looks."""
    cells = go.Heatmap(
        z=weight,
        zmin=0,
        zmax=_darkest(float(weight.max()), len(keys)),
        colorscale="Blues",
        text=[[f"{literal(query)} to {literal(key)}" for key in keys] for query in queries],
        hovertemplate="%{text}: %{z:.1%}<extra></extra>",
        colorbar={"title": "Weight", "thickness": 12, "tickformat": ".1~%"},
    )
    x = labelled(keys, title="Key: the token that is looked at, oldest first", tickangle=-60)
    y = labelled(queries, title="Query", autorange="reversed")
    return figure([cells], 300 + 15 * len(queries), x, y)


def _darkest(largest: float, keys: int) -> float:
    """At least three even shares, so that attention that is nearly even is drawn pale and even."""
    return max(largest, min(3 / max(keys, 1), 1))


def order_bars(effects: Array, sizes: Array, behaviours: list[str]) -> go.Figure:
    """[behaviours, orders]: what each co-action term does to the logit, and how long it is."""
    bars = [
        go.Bar(
            y=np.arange(len(behaviours)),
            x=effects[:, order],
            customdata=sizes[:, order],
            name=f"order {order + 1}",
            orientation="h",
            marker_color=colour,
            hovertemplate="effect %{x:+.3f}, from a vector of length %{customdata:.2f}",
        )
        for order, colour in enumerate(("#2B83C6", "#E69F00", "#CC79A7"))
    ]
    x, y = (
        {"title": "What the logit loses without that term"},
        labelled(behaviours, autorange="reversed"),
    )
    return figure(bars, 120 + 34 * len(behaviours), x, y)
