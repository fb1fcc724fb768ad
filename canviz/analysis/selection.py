"""Which cases are worth opening, and named slices of them."""

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.data.batch import Dataset
from canviz.data.cases import Cases
from canviz.data.schema import UNKNOWN
from canviz.metrics import losses

SHORT = 5
LONG = 20
MOST_FIELD_VALUES = 12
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


def preset_cases(preset: str, cases: Cases, first: Array, second: Array) -> Array:
    """Case numbers, the best example first, given two models' logits."""
    real, length, loss = cases.measured, cases.history_length, losses(cases.label, first)
    everything = np.arange(len(cases))

    def ordered(rows: Array, key: Array) -> Array:
        return np.asarray(rows[np.argsort(key[rows], kind="stable")])

    match preset:
        case "Typical":
            ranks = pd.DataFrame({"loss": loss, "gap": np.abs(first - second)}).rank(pct=True)
            distance = (ranks - 0.5).abs().sum(axis=1).to_numpy()
            return ordered(real, distance + np.abs(length / max(np.median(length), 1) - 1))
        case "Models disagree most":
            return ordered(real, -np.abs(np.tanh(first / 2) - np.tanh(second / 2)))
        case "Confidently wrong":
            return ordered(real[loss[real] > np.log(2)], -loss)
        case "Confidently right":
            return ordered(real[(cases.label[real] == 1) & (first[real] > 0)], loss)
        case "Long history":
            return ordered(everything[length > LONG], -length)
        case "Short history":
            return everything[(length > 0) & (length < SHORT)]
        case "Empty history":
            return np.asarray(everything[length == 0])
    return everything


def slices(data: Dataset) -> dict[str, dict[str, Array]]:
    """Measured cases by family and slice. No slice is defined by the outcome."""
    cases = data.cases
    length, filled = cases.history_length, cases.stop > cases.start
    new = data.encoded_items["item"][cases.item] == UNKNOWN
    popularity = data.items["popularity"].to_numpy()[cases.item]
    low, high = np.quantile(popularity[~new], [1 / 3, 2 / 3]) if not new.all() else (0, 0)
    repeat = cases.repeat_count() > 0
    masks: dict[str, dict[str, Array]] = {
        "History length": {
            f"under {SHORT}": length < SHORT,
            f"{SHORT} to {LONG}": (length >= SHORT) & (length <= LONG),
            f"over {LONG}": length > LONG,
        },
        "Item popularity": {
            "new to the model": new,
            "low": ~new & (popularity <= low),
            "middle": ~new & (popularity > low) & (popularity <= high),
            "high": ~new & (popularity > high),
        },
        "Candidate": {"in the history": repeat, "not in the history": ~repeat},
    }
    if filled.shape[1] > 1:
        masks["Behaviour type"] = {
            f"{word} {sequence.name}": filled[:, number] == wanted
            for number, sequence in enumerate(data.schema.sequences)
            for word, wanted in (("has", True), ("has no", False))
        }
    for field in data.schema.fields:
        if field.kind == "category" and field.name not in ("item", "user"):
            of_item = field.side == "item"
            column = (data.item_fields if of_item else cases.fields)[field.name]
            codes, values = pd.factorize(column, sort=True)
            codes = codes[cases.item] if of_item else codes
            common = np.argsort(-np.bincount(codes + 1)[1:], kind="stable")[:MOST_FIELD_VALUES]
            masks[f"Field {field.name}"] = {str(values[c]): codes == c for c in np.sort(common)}
    found = {
        family: {name: cases.measured[mask[cases.measured]] for name, mask in members.items()}
        for family, members in masks.items()
    }
    return {
        family: {name: rows for name, rows in members.items() if len(rows)}
        for family, members in found.items()
        if any(len(rows) for rows in members.values())
    }
