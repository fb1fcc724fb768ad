"""What-if changes to one case."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from canviz.data.batch import ADDED, Batch, Dataset, History
from canviz.errors import InputError


@dataclass(frozen=True)
class Edits:
    """In the user's own ids. An added behaviour joins the newest; all others keep their places."""

    hide: tuple[int, ...] = ()  # numbered as in the unedited case's behaviours
    add: tuple[tuple[str, str], ...] = ()  # sequence, item
    candidate: str | None = None
    fields: tuple[tuple[str, str], ...] = ()  # name, value

    def __bool__(self) -> bool:
        return bool(self.hide or self.add or self.candidate is not None or self.fields)


def item_row(data: Dataset, item: str) -> int:
    """The row of the `item` with this id. Raises InputError if `data` has none."""
    row = int(data.item_rows.get_indexer(pd.Index([item]))[0])
    if row < 0:
        raise InputError(f"This run has no item {item!r}.")
    return row


def apply_edits(data: Dataset, number: int, edits: Edits) -> Batch:
    """The case `number` of `data`, with `edits` made."""
    case = data.batch(np.array([number]))
    count = len(case.behaviours)
    if any(not 0 <= index < count for index in edits.hide):
        raise InputError(f"Case {number} has {count} behaviours, numbered from 0.")
    case = case.keep(~np.isin(np.arange(count), edits.hide))
    histories, names = list(case.histories), [s.name for s in data.schema.sequences]
    for sequence, item in edits.add:
        if sequence not in names:
            raise InputError(f"There is no behaviour type {sequence!r}. Choose from: {names}.")
        old = histories[names.index(sequence)]
        histories[names.index(sequence)] = History(
            np.append(old.batch_index, [0]),
            np.append(old.item, [item_row(data, item)]),
            np.append(old.position, [0]),
            np.append(old.time, [data.cases.time[number]]),
            np.append(old.back, [ADDED]),
        )
    candidate = case.candidate if edits.candidate is None else [item_row(data, edits.candidate)]
    fields = dict(case.fields)
    for name, value in edits.fields:
        fields |= _encode_field(data, name, value)
    return replace(
        case,
        candidate=np.array(candidate),
        fields=fields,
        histories=tuple(histories),
        changed=edits.fields,
    )


def _encode_field(data: Dataset, name: str, value: str) -> dict[str, np.ndarray]:
    field = next((field for field in data.schema.case_fields if field.name == name), None)
    if field is None:
        known = ", ".join(field.name for field in data.schema.case_fields)
        raise InputError(f"There is no user or context field {name!r}. The fields are: {known}.")
    column = pd.Series([value])
    if field.kind == "number":
        column = pd.to_numeric(column, errors="coerce")
        if not np.isfinite(column[0]):
            raise InputError(f"The field {name!r} takes a number, not {value!r}.")
    elif field.kind == "category" and value not in data.vocabulary.values[name]:
        raise InputError(f"The model never saw {value!r} in the field {name!r}.")
    return data.vocabulary.encode([field], pd.DataFrame({name: column}))
