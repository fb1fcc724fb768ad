"""Which models to set side by side, and which cases are worth opening."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from canviz.analysis.slices import LONG, SHORT
from canviz.arrays import Array
from canviz.capabilities import Capabilities
from canviz.data.cases import Cases

PRESETS = (
    "Worth reading",
    "Typical",
    "Models disagree most",
    "Confidently wrong",
    "Confidently right",
    "Long history",
    "Short history",
    "Empty history",
    "All",
)


def default_pair(models: Mapping[str, Capabilities], first: str | None = None) -> list[str]:
    """The user's own model or else CAN, beside DIN. Only the first, if there is no other."""

    def nearest(names: list[str], kind: str) -> str:
        return min(names, key=lambda name: (name != kind, models[name].kind != kind))

    first = first or next(
        (n for n in models if not models[n].built_in), nearest(list(models), "can")
    )
    others = [name for name in models if name != first]
    wanted = "can" if models[first].kind == "din" else "din"
    return [first, nearest(others, wanted)] if others else [first]


def preset_cases(preset: str, cases: Cases, first: Array, second: Array) -> Array:
    """Case numbers, the best example first, given two models' logits."""
    if preset == "Worth reading":
        return _worth_reading(cases, first, second)
    if preset == "Typical":
        return _typical(cases, first, second)
    rows, key = _preset(preset, cases, first, second)
    if key is None:
        return rows
    return np.asarray(rows[np.argsort(key[rows].astype(np.float32))])


def past_the_freaks(hits: Array) -> Array:
    """The very surest of these `hits` are freaks, with scores that no longer move."""
    return hits[len(hits) // 20 :]


def _worth_reading(cases: Cases, first: Array, second: Array) -> Array:
    """Every measured case. In turn: a sure hit, a disagreement and a sure miss, each of a user
    who has not come up yet, and with a history to read."""
    kinds = [past_the_freaks(preset_cases("Confidently right", cases, first, second))]
    if first is not second:
        kinds.append(preset_cases("Models disagree most", cases, first, second))
    kinds.append(preset_cases("Confidently wrong", cases, first, second))
    rows = pd.unique(np.append(_in_turn(kinds), cases.measured))
    repeated = pd.Series(cases.user_code[rows]).duplicated().to_numpy()
    return np.asarray(rows[np.lexsort((repeated, cases.history_length[rows] == 0))])


def _typical(cases: Cases, first: Array, second: Array) -> Array:
    """The most ordinary of each outcome in turn. Together, the commoner would fill the top."""
    kinds = []
    for outcome in (1, 0):
        rows = cases.measured[cases.label[cases.measured] == outcome]
        if len(rows):
            measures = first[rows], np.abs(first - second)[rows], cases.history_length[rows]
            distance = sum(np.abs(m - np.median(m)) / (m.std() or 1) for m in measures)
            kinds.append(rows[np.argsort(distance, kind="stable")])
    return _in_turn(kinds)


def _in_turn(lists: list[Array]) -> Array:
    turn = np.concatenate([np.arange(len(rows)) for rows in lists])
    return np.asarray(np.concatenate(lists)[np.argsort(turn, kind="stable")])


def _preset(preset: str, cases: Cases, first: Array, second: Array) -> tuple[Array, Array | None]:
    """Its cases, and what orders them."""
    real, length = cases.measured, cases.history_length
    wrongness = np.where(cases.label == 1, -first, first)
    match preset:
        case "Models disagree most":
            return real, -np.abs(np.tanh(first / 2) - np.tanh(second / 2))
        case "Confidently wrong":
            return real[wrongness[real] > 0], -wrongness
        case "Confidently right":
            return real[(cases.label[real] == 1) & (first[real] > 0)], wrongness
        case "Long history":
            return np.flatnonzero(length > LONG), -length
        case "Short history":
            return np.flatnonzero((length > 0) & (length < SHORT)), None
        case "Empty history":
            return np.flatnonzero(length == 0), None
    return np.arange(len(cases)), None
