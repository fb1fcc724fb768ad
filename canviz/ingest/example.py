"""One real case in words, in which a wrong guess at a column is plain at a glance."""

import numpy as np
import pandas as pd

from canviz.data.batch import Dataset

PLACES = ("Last behaviour", "The one before", "And before that")
LONGEST_NAME = 60


def example_case(data: Dataset, has_users: bool, clock: bool, invented: bool) -> str:
    """A test case's user, candidate, last three behaviours and outcome, a line for each."""
    cases = data.cases
    merit = cases.history_length.clip(max=len(PLACES)) + cases.label / 2
    number = int(cases.measured[merit[cases.measured].argmax()])
    time, label = cases.time[number], cases.label[number]
    who = _short(str(cases.table["user"].iloc[number])) if has_users else "not given"
    if np.isfinite(time):
        who += f", at {pd.Timestamp(time, unit='s').floor('s') if clock else f'{time:.12g}'}"
    if invented:
        outcome = "chosen; a negative is invented for it"
    else:
        outcome = "clicked (label 1)" if label else "not clicked (label 0)"
    behaviours = _behaviours(data, number)
    lines = [
        f"User: {who}",
        f"Candidate: {_item(data, cases.item[number])}",
        *(f"{place}: {text}" for place, text in zip(PLACES, behaviours or ["none"], strict=False)),
        f"Outcome: {outcome}",
    ]
    return "\n".join(lines)


def _item(data: Dataset, row: int) -> str:
    own_id, name, category = data.items[["id", "name", "category"]].iloc[row]
    about = [] if name == own_id else [f"id {_short(own_id)}"]
    if isinstance(category, str):
        about.append(f"category {_short(category)}")
    name = _short(name) if name != own_id else f"item {_short(name)}"
    return f"{name} ({', '.join(about)})" if about else name


def _behaviours(data: Dataset, number: int) -> list[str]:
    """The newest first."""
    batch = data.batch(np.array([number]))
    seen, details = batch.behaviours, data.details(batch)
    spelt = []
    for index in np.lexsort((-seen.back, np.nan_to_num(seen.time)))[::-1][: len(PLACES)]:
        text = _item(data, seen.item[index])
        if len(data.schema.sequences) > 1:
            text = f"{data.schema.sequences[batch.sequence[index]].name}: {text}"
        shown = details.iloc[index].dropna().head(3).items()
        spelt.append(", ".join([text, *(spelt_detail(str(name), value) for name, value in shown)]))
    return spelt


def spelt_detail(name: str, value: object) -> str:
    """A behaviour's number or code after its name: "rating 4"."""
    if isinstance(value, float):
        spelt = f"{value:.0f}" if abs(value) >= 1_000 else f"{value:.4g}"
    else:
        spelt = _short(str(value))
    return f"{name} is {spelt}" if name[-1].isdigit() else f"{name} {spelt}"


def _short(text: str) -> str:
    text = " ".join(text.split())  # each part of the case has one line
    return text if len(text) <= LONGEST_NAME else f"{text[:LONGEST_NAME]}..."
