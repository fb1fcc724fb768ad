"""A run's cases as Parquet tables, and back."""

import numpy as np
import pandas as pd

from canviz.data.batch import Dataset
from canviz.data.cases import SECOND_LABEL, Cases, Events
from canviz.data.schema import RESERVED_CODES, Schema
from canviz.data.vocabulary import Vocabulary

TABLES = ("cases", "events", "items", "vocabulary")
_FIELD, _DETAIL = "field:", "detail:"


def weights_file(model: str) -> str:
    """Where a run keeps the weights of `model`."""
    return f"weights/{model}.safetensors"


def summary_file(key: str, *models: str) -> str:
    """Where a run keeps the summary `key` of `models`."""
    return f"summaries/{'.'.join([*models, key])}.safetensors"


def to_tables(data: Dataset) -> dict[str, pd.DataFrame]:
    """The TABLES that hold `data`, by name."""
    cases = data.cases.without_unused_events()
    spans = {
        f"{name}:{number}": column.astype(np.int64)
        for name, values in (("start", cases.start), ("stop", cases.stop))
        for number, column in enumerate(values.T)
    }
    known = data.vocabulary.values
    events = pd.DataFrame({"item": cases.events.item, "time": cases.events.time})
    return {
        "cases": cases.table.join(cases.fields.add_prefix(_FIELD)).assign(**spans),
        "events": events.join(cases.events.details.add_prefix(_DETAIL)),
        "items": data.items.join(data.item_fields.drop(columns="item").add_prefix(_FIELD)),
        "vocabulary": pd.concat(
            pd.DataFrame({"field": name, "value": values}, dtype="str")
            for name, values in known.items()
        ),
    }


def from_tables(schema: Schema, tables: dict[str, pd.DataFrame]) -> Dataset:
    """The reverse of `to_tables`. Raises ValueError if they do not fit `schema`."""
    table, items, words = tables["cases"], tables["items"], tables["vocabulary"]
    events = tables["events"]
    start, stop = (
        table[[f"{name}:{number}" for number in range(len(schema.sequences))]].to_numpy()
        for name in ("start", "stop")
    )
    second = [SECOND_LABEL] if schema.second_target else []
    cases = Cases(
        table[["user", "item", "time", "label", "note", *second]],
        _prefixed(table, _FIELD),
        start,
        stop,
        Events(events["item"].to_numpy(), events["time"].to_numpy(), _prefixed(events, _DETAIL)),
    )
    known = {
        field.name: pd.Index(words["value"][words["field"] == field.name])
        for field in schema.fields
        if field.kind != "number"
    }
    item_fields = _prefixed(items, _FIELD).assign(item=items["id"])
    for field in schema.fields:
        if field.name not in (item_fields if field.side == "item" else cases.fields):
            raise ValueError(f"they have no field {field.name!r}")
        if field.name in known and len(known[field.name]) + RESERVED_CODES != field.size:
            raise ValueError(f"the vocabulary of {field.name!r} has another size")
    described = [column for column in items if not column.startswith(_FIELD)]
    return Dataset(schema, Vocabulary(known), items[described], item_fields, cases)


def _prefixed(table: pd.DataFrame, prefix: str) -> pd.DataFrame:
    columns = [column for column in table if column.startswith(prefix)]
    return table[columns].rename(columns=lambda column: column.removeprefix(prefix))
