"""What a list beside a history holds: times, an item field, or each behaviour's own value."""

import pandas as pd

from canviz.arrays import Array
from canviz.ingest.attributes import Entities
from canviz.ingest.evidence import (
    frequencies,
    has_fractions,
    holds_dates,
    in_order,
    is_numeric,
    shared_ids,
)
from canviz.ingest.fields import Placed, parse_detail, parse_field
from canviz.ingest.headers import NEGATIVES, TIMES, header_key, words
from canviz.ingest.histories import HistoryColumn, sequence_name
from canviz.ingest.options import ReadOptions
from canviz.tables.column import Column
from canviz.tables.table import Table
from canviz.tables.times import DateOrder, parse_times

MIN_EVIDENCE = 20


def use_lists_beside(
    history: HistoryColumn, table: Table, placed: list[Placed], items: Entities, clock: bool
) -> None:
    """Put each list beside `history` to its use, and write that in the table's account.

    Args:
        placed: The fields so far. A list may tell one of them for items that are no candidate.
        clock: Whether the rows' own times are dates.
    """
    key, span, options = history.items(items.ids), history.span, items.planner.options
    fields = [field for field in placed if field.side == "item" and field.kind != "tags"]
    for column, cells in history.beside.items():
        times = (
            None
            if history.time is not None
            else behaviour_times(cells, span, clock, options.date_order)
        )
        field = None if times is not None else _field_told(cells, key, fields, items, options)
        if times is not None:
            history.time, use = times, f"the time of each entry of {history.column}"
        elif field:
            items.add(field, parse_field(cells, field.kind, options), key)
            use = f"the {field.name} of each entry of {history.column}"
        elif holds_other_items(cells, history.entries):
            use = f"left out: other items beside {history.column}, such as sampled negatives"
        else:
            history.details[detail_name(column, history.column)] = values = parse_detail(cells)
            what = "a code" if values.dtype == "category" else "a number"
            use = f"{what} for each entry of {history.column}, shown with it and read by no model"
        table.account.columns[column] = use


def behaviour_times(
    cells: Column, span: Array, clock: bool, date_order: DateOrder | None = None
) -> Array | None:
    """The entries as times, if they are ordered within each span and plausible.

    Plausible times are dates. Beside rows that have no dates, they may be a plain order.
    """
    counted = not clock and TIMES.search(" ".join(words(cells.name))) and is_numeric(cells)
    if not len(cells) or not (counted or holds_dates(cells)):
        return None
    seconds = parse_times(cells, date_order).seconds
    return seconds if in_order(seconds, span) else None


def detail_name(column: str, history: str) -> str:
    """`hist_dwell_time` is "dwell time", and so is `clicks.dwell_time` beside `clicks.item`."""
    extra = [word for word in sequence_name(column).split() if word not in words(history)]
    return " ".join(extra) if extra and extra != ["history"] else column


def _field_told(
    cells: Column, key: Array, fields: list[Placed], items: Entities, options: ReadOptions
) -> Placed | None:
    """The item field that this list spells out, if each item keeps one value in it."""
    pairs = pd.DataFrame({"item": key, "value": cells.codes})[~cells.missing]
    seen = pairs["item"].value_counts()
    ways = pairs.drop_duplicates()["item"].value_counts()[seen.index[seen > 1]]
    steady = ways.empty or (ways == 1).mean() >= 0.9
    merits = {}
    for field in fields if steady else ():
        if field.kind == "number" and not is_numeric(cells):
            continue
        plain = "float" if field.kind == "number" else "str"
        listed = parse_field(cells, field.kind, options).iloc[pairs.drop_duplicates("item").index]
        listed, known = listed.astype(plain), items.values[field.name].astype(plain)
        theirs = known.iloc[key[listed.index]].set_axis(listed.index).dropna()
        named = header_key(field.column).removesuffix("id") in header_key(cells.name)
        if len(theirs) >= MIN_EVIDENCE or (len(theirs) and not named):
            merits[field] = (listed[theirs.index] == theirs).mean() - 0.9
        elif named or len(ways) >= MIN_EVIDENCE:  # too few of its items are candidates to compare
            merits[field] = listed.isin(known.dropna()).mean() - (0 if named else 0.2)
    best = max(merits, key=merits.__getitem__, default=None)
    return best if best and merits[best] > 0 else None


def holds_other_items(cells: Column, history: pd.Categorical) -> bool:
    """Whether the entries beside a history's are items too, as sampled negatives are."""
    if NEGATIVES.search(" ".join(words(cells.name))):
        return True
    in_history = pd.Series(history).value_counts(normalize=True)
    in_history.index = in_history.index.astype("str")
    return not has_fractions(cells) and shared_ids(frequencies(cells), in_history) > 0.8
