"""History columns of prepared rows, as spans of events."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.data.cases import Events
from canviz.data.schema import Schema
from canviz.errors import InputError
from canviz.ingest.attributes import Entities
from canviz.ingest.fields import Placed
from canviz.ingest.headers import words
from canviz.ingest.options import ReadOptions
from canviz.tables.table import Table
from canviz.tables.times import parse_times
from canviz.tables.values import categories, identifiers, split_lists

_FILLER = re.compile(r"hist(ory)?|seq(uence)?|list|items?|ids?|user")
_TIMES = r"time|[\W_]ts$|时间"
_BESIDE = re.compile(
    rf"cate?(gory|gories|s)?(?![a-z])|brand|shop|rating|genre|tags?$|prices$|类目|类别|品牌|{_TIMES}"
)


@dataclass
class HistoryColumn:
    """Rows that hold the same text share one span."""

    column: str
    entries: pd.Series  # ids, oldest first within a span
    start: Array  # [rows]
    stop: Array
    first_rows: Array  # for each distinct text, the first row that holds it
    time: Array | None = None
    beside: dict[str, pd.Series] = field(default_factory=dict)  # by column: a value an entry

    @property
    def name(self) -> str:
        return sequence_name(self.column)


def sequence_name(column: str) -> str:
    """`click_sequence` and `hist_click_ids` are both "click"."""
    kept = [word for word in words(column) if not _FILLER.fullmatch(word)]
    return " ".join(kept) if kept and kept[0] != "column" else "history"


def read_histories(
    rows: pd.DataFrame,
    columns: list[str],
    candidates: pd.Index,
    options: ReadOptions,
    trained: Schema | None = None,
) -> tuple[list[HistoryColumn], list[str]]:
    """The sequences of items, each with the lists that run beside it, and notes."""
    found = [_read_column(rows[column], candidates, options) for column in columns]
    if all(history.entries.isna().any() for history in found):
        raise InputError(f"The history {columns[0]!r} has blank entries.")

    def likeness(history: HistoryColumn) -> tuple[bool, bool, int]:
        shared = history.entries.cat.categories.isin(candidates).sum()
        return not _is_beside(history.column), "item" in history.column.lower(), int(shared)

    # The list that looks most like candidates leads; one of equal lengths only describes it.
    sequences: list[HistoryColumn] = []
    notes = []
    for history in sorted(found, key=likeness, reverse=True):
        length, beside = history.stop - history.start, _is_beside(history.column)
        leaders = [s for s in sequences if (s.stop - s.start == length).all()]
        leaders.sort(key=lambda s: not history.name.startswith(s.name))
        # Equal lengths prove nothing where every list has one length.
        own = np.ptp(length) == 0 and history.entries.isin(candidates).mean() > 0.5
        expected = trained and len(sequences) < len(trained.sequences)
        if leaders and (beside or not (own or expected)):
            _attach(leaders[0], history, rows, options)
        elif beside and sequences:
            notes.append(f"{history.column!r} is left out: its lengths match no list of items.")
        else:
            sequences.append(history)
    sequences.sort(key=lambda history: columns.index(history.column))
    return sequences, notes + [note for s in sequences if (note := _drop_padding(s, candidates))]


def as_events(histories: list[HistoryColumn], items: pd.Index) -> tuple[Array, Array, Events]:
    """Starts and stops [rows, sequences] into one array of events."""
    offsets = np.cumsum([0, *(len(history.entries) for history in histories)])[:-1]
    item = [items.get_indexer(h.entries.cat.categories)[h.entries.cat.codes] for h in histories]
    time = [np.full(len(h.entries), np.nan) if h.time is None else h.time for h in histories]
    return (
        np.column_stack([history.start for history in histories]) + offsets,
        np.column_stack([history.stop for history in histories]) + offsets,
        Events(np.concatenate(item).astype(np.int32), np.concatenate(time)),
    )


def use_lists_beside(
    history: HistoryColumn, table: Table, placed: list[Placed], items: Entities
) -> None:
    """A list of categories beside the items tells the category of items that are no candidate."""
    key = items.ids.get_indexer(history.entries.cat.categories)[history.entries.cat.codes]
    for column, cells in history.beside.items():
        values = pd.Series(categories(cells)).astype("str")
        fields = [f for f in placed if f.side == "item" and f.kind == "category"]
        overlap = {f: values.isin(items.values[f.name].dropna().unique()).mean() for f in fields}
        best = max(fields, key=overlap.__getitem__, default=None)
        if best and overlap[best] > 0.2:
            items.add(best, values, key)
            use = f"the {best.name} of each entry of {history.column}"
        elif history.time is not None:
            use = f"the time of each entry of {history.column}"
        else:
            use = f"left out: it runs beside {history.column}, and matches no item field"
        table.account.columns[column] = use


def _is_beside(column: str) -> bool:
    return bool(_BESIDE.search(column.lower()))


def _entries(
    texts: pd.Series, options: ReadOptions, candidates: pd.Index | None = None
) -> tuple[pd.Series, Array]:
    entries, owner = split_lists(texts, candidates, keep_blanks=_is_beside(str(texts.name)))
    if options.history_order == "newest-first":
        order = np.lexsort((-np.arange(len(owner)), owner))
        entries = entries.iloc[order]
    return entries.set_axis(texts.index[owner]), owner


def _read_column(cells: pd.Series, candidates: pd.Index, options: ReadOptions) -> HistoryColumn:
    text_of_row = pd.factorize(cells, use_na_sentinel=False)[0]
    first_rows = np.unique(text_of_row, return_index=True)[1]
    entries, owner = _entries(cells.iloc[first_rows], options, candidates)
    length = np.bincount(owner, minlength=len(first_rows))
    stop = length.cumsum()
    ids = pd.Series(categories(entries) if _is_beside(str(cells.name)) else identifiers(entries))
    return HistoryColumn(
        str(cells.name), ids, (stop - length)[text_of_row], stop[text_of_row], first_rows
    )


def _attach(
    leader: HistoryColumn, follower: HistoryColumn, rows: pd.DataFrame, options: ReadOptions
) -> None:
    values, _ = _entries(rows[follower.column].iloc[leader.first_rows], options)
    leader.beside[follower.column] = values
    if re.search(_TIMES, follower.column.lower()):
        leader.time = parse_times(values, options.date_order).seconds


def _drop_padding(history: HistoryColumn, candidates: pd.Index) -> str | None:
    """Lists that all have one length, and runs of an id that is never a candidate, are padded."""
    if len(np.setdiff1d(history.stop - history.start, 0)) > 1:
        return None
    for filler in ("0", "-1"):
        padding = (history.entries == filler).to_numpy()
        if filler not in candidates and (padding[1:] & padding[:-1]).any():
            kept_before = np.concatenate([[0], np.cumsum(~padding)])
            history.start, history.stop = kept_before[history.start], kept_before[history.stop]
            history.entries = history.entries[~padding].cat.remove_unused_categories()
            history.beside = {name: values[~padding] for name, values in history.beside.items()}
            history.time = None if history.time is None else history.time[~padding]
            return f"In {history.column!r}, {filler} is taken as padding: it is never a candidate."
    return None
