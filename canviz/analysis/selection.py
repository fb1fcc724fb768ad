"""Which models to set side by side, and which cases are worth opening."""

from collections.abc import Mapping

import numpy as np

from canviz.analysis.slices import LONG, SHORT
from canviz.arrays import Array
from canviz.capabilities import Capabilities
from canviz.data.cases import Cases

PRESETS = (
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
    rows, key = _preset(preset, cases, first, second)
    if key is None:
        return rows
    return np.asarray(rows[np.argsort(key[rows].astype(np.float32))])


def _preset(preset: str, cases: Cases, first: Array, second: Array) -> tuple[Array, Array | None]:
    """Its cases, and what orders them."""
    real, length = cases.measured, cases.history_length
    wrongness = np.where(cases.label == 1, -first, first)
    match preset:
        case "Typical":
            measures = wrongness, np.abs(first - second)
            distance = sum(
                np.abs(values - np.median(values)) / (values.std() or 1) for values in measures
            )
            return real, distance + np.abs(length / max(np.median(length), 1) - 1)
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
