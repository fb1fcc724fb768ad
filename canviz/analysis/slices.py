"""Named slices of the measured cases. No slice is defined by the outcome."""

import json
import re
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.data.batch import Dataset
from canviz.data.schema import UNKNOWN

SHORT = 5
LONG = 20
MOST_FIELD_VALUES = 12


class Slices(Mapping[str, Array]):
    """Case numbers by slice, from a `slice_table`."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._table = table
        self._places = {
            name: (column, code) for column in table for code, name in enumerate(json.loads(column))
        }

    def __getitem__(self, name: str) -> Array:
        column, code = self._places[name]
        return np.flatnonzero(self._table[column].to_numpy() == code)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def slice_table(data: Dataset) -> pd.DataFrame:
    """A column for each way to divide the cases. Its header lists the slices' names in JSON, and
    a cell is a place in that list, or -1."""
    columns, measured = {}, np.zeros(len(data.cases), bool)
    measured[data.cases.measured] = True
    for family, masks in _families(data):
        filled = {
            f"{family}: {name}": members
            for name, mask in masks.items()
            if (members := mask & measured).any()
        }
        if filled:
            codes = np.select(list(filled.values()), np.arange(len(filled)), -1)
            columns[json.dumps(list(filled))] = codes.astype(np.int8)
    return pd.DataFrame(columns)


def _families(data: Dataset) -> Iterator[tuple[str, dict[str, Array]]]:
    cases, length = data.cases, data.cases.history_length
    yield (
        "History length",
        {
            f"under {SHORT}": length < SHORT,
            f"{SHORT} to {LONG}": (length >= SHORT) & (length <= LONG),
            f"over {LONG}": length > LONG,
        },
    )
    new = data.encoded_items["item"][cases.item] == UNKNOWN
    popularity = data.items["popularity"].to_numpy()[cases.item]
    low, high = np.quantile(popularity[~new], [1 / 3, 2 / 3]) if not new.all() else (0, 0)
    yield (
        "Item popularity",
        {
            "new to the model": new,
            "low": ~new & (popularity <= low),
            "middle": ~new & (popularity > low) & (popularity <= high),
            "high": ~new & (popularity > high),
        },
    )
    repeat = cases.repeat_count() > 0
    yield "Candidate", {"in the history": repeat, "not in the history": ~repeat}
    filled = (cases.stop > cases.start).T
    for sequence, has in zip(data.schema.sequences, filled, strict=True) if len(filled) > 1 else ():
        yield "Behaviour type", {f"has {sequence.name}": has, f"has no {sequence.name}": ~has}
    for field in data.schema.fields:
        if field.kind == "category" and field.name not in ("item", "user"):
            of_item = field.side == "item"
            column = (data.item_fields if of_item else cases.fields)[field.name]
            codes, values = pd.factorize(
                _named(column, data.items["category"]) if of_item else column
            )
            codes = codes[cases.item] if of_item else codes
            common = np.argsort(-np.bincount(codes + 1)[1:], kind="stable")[:MOST_FIELD_VALUES]
            masks = {str(values[code]): codes == code for code in common}
            yield f"Field {field.name}", {name: masks[name] for name in sorted(masks, key=_natural)}


def _named(ids: pd.Series, categories: pd.Series) -> pd.Series:
    """The `categories`' names in place of these `ids`, if that is what they are the ids of."""
    pairs = pd.DataFrame({"id": ids.array, "name": categories.array}).dropna().drop_duplicates()
    if len(pairs) < 2 or not (pairs["id"].is_unique and pairs["name"].is_unique):
        return ids
    return ids.map(pairs.set_index("id")["name"]).fillna(ids)


def _natural(name: str) -> str:
    """Sorts 9 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
