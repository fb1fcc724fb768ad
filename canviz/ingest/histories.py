"""History columns of prepared rows, as spans of events."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from canviz.arrays import Array, expand_spans
from canviz.data.cases import Events
from canviz.ingest.evidence import lists_in, may_be_joined, padding_of
from canviz.ingest.headers import HISTORY, header_key, words
from canviz.ingest.options import ReadOptions
from canviz.ingest.roles.history import is_named_like_history
from canviz.ingest.shapes import aligned, run_side_by_side
from canviz.tables.column import Column
from canviz.tables.lists import Lists, read_lists, refuse_shortened
from canviz.tables.table import Table
from canviz.tables.values import identifiers

_FILLER = re.compile(r"hist(ory)?|seq(uence)?|list|items?|ids?|user")


@dataclass
class HistoryColumn:
    """Rows that hold the same history share one span."""

    column: str
    entries: pd.Categorical  # ids, oldest first within a span
    start: Array  # [rows]
    stop: Array
    beside: dict[str, Column]  # the lists that run beside it, with a value for each entry
    time: Array | None = None
    details: dict[str, pd.Series] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return sequence_name(self.column)

    @property
    def span(self) -> Array:
        """[entries]: a number that the entries of one span share."""
        opens = np.zeros(len(self.entries) + 1, bool)
        opens[self.start] = True
        return np.asarray(opens[:-1].cumsum())

    def items(self, ids: pd.Index) -> Array:
        """[entries]: each one's place among these item ids."""
        return np.asarray(ids.get_indexer(self.entries.categories)[self.entries.codes])

    def fingerprints(self) -> Array:
        """[rows]: equal for equal histories, however the file spelt or ordered them."""
        place = np.arange(len(self.entries)) - np.searchsorted(self.span, self.span)
        mixed = pd.util.hash_array(self.entries.codes.astype(np.int64) << 20 | place)
        total = np.append(np.uint64(0), mixed.cumsum())
        return np.asarray(total[self.stop] - total[self.start])

    def end_before(self, time: Array) -> None:
        """Keep in each row's span only what came strictly before the row's time."""
        assert self.time is not None
        low, high, times = self.start, self.stop, np.r_[self.time, np.inf]
        while (low < high).any():  # a bisection of every span at once
            middle = (low + high) // 2
            earlier = (low < high) & ~(times[middle] >= time)
            low, high = np.where(earlier, middle + 1, low), np.where(earlier, high, middle)
        self.stop = low


def sequence_name(column: str) -> str:
    """`click_sequence` and `hist_click_ids` are both "click"."""
    kept = [word for word in words(column) if not _FILLER.fullmatch(word)]
    return " ".join(kept) if kept and kept[0] != "column" else "history"


def read_histories(
    table: Table, columns: list[str], free: list[str], candidates: pd.Index, options: ReadOptions
) -> tuple[list[HistoryColumn], list[str]]:
    """The histories in `columns`, each with the `free` lists that run beside it, and notes."""
    leaders = {column: read_lists(table[column], candidates) for column in columns}
    followers: dict[str, list[Lists]] = {column: [] for column in columns}
    for name, leader in lists_beside(table.sample(), columns, free, candidates).items():
        followers[leader].append(read_lists(table[name]))
    histories, notes = [], []
    for column, lists in leaders.items():
        refuse_shortened(lists)
        filler, real = padding_of(lists, candidates)
        histories.append(_spans(lists, real, followers[column], options))
        if filler:
            notes.append(f"In {column!r}, runs of {filler} are taken as padding.")
    return histories, notes


def lists_beside(
    table: Table, columns: list[str], free: list[str], candidates: pd.Index
) -> dict[str, str]:
    """For each of the `free` columns that has an entry a behaviour, the history that it is of."""
    leaders = {column: read_lists(table[column], candidates) for column in columns}
    found = {}
    for name in free:
        named = is_named_like_history(name) or any(_likeness(name, c)[0] for c in columns)
        follower = (
            read_lists(table[name])
            if named or may_be_joined(table[name])
            else lists_in(table[name])
        )
        fitting = [
            c for c, leader in leaders.items() if follower and run_side_by_side(leader, follower)
        ]
        if follower and not named:  # where every list has one length, equal lengths prove nothing
            fitting = [c for c in fitting if _stops_with(leaders[c], follower, candidates)]
        if fitting:
            found[name] = max(fitting, key=lambda column: _likeness(name, column))
    return found


def _likeness(name: str, history: str) -> tuple[bool, int]:
    """Whether its header carries on from the history's, and how many words they share."""
    name_words, theirs = words(name), words(history)
    nested = "." in history and name.rpartition(".")[0] == history.rpartition(".")[0]
    carries_on = name_words[: len(theirs)] == theirs and not HISTORY.fullmatch(header_key(name))
    return nested or (carries_on and len(theirs) > 1), len({*name_words} & {*theirs})


def _stops_with(leader: Lists, other: Lists, candidates: pd.Index) -> bool:
    """Whether the other list ends where the history does: by its length, or in padding."""
    if len(np.setdiff1d(leader.lengths, 0)) > 1:
        return True
    entry, _ = expand_spans(leader.starts, leader.starts + leader.lengths)
    padding = ~padding_of(leader, candidates)[1][entry]
    return bool(
        padding.any() and len(np.unique(aligned(other, leader.lengths).codes[padding])) == 1
    )


def _spans(
    leader: Lists, real: Array, followers: list[Lists], options: ReadOptions
) -> HistoryColumn:
    """A span for each different row of these lists, with only the `real` entries of the leader."""
    key = leader.index
    for follower in followers:
        key = pd.factorize(key.astype(np.int64) * len(follower.sizes) + follower.index)[0]
    _, first_rows, span_of_row = np.unique(key, return_index=True, return_inverse=True)
    firsts = leader.take(first_rows)
    entry, span = expand_spans(firsts.starts, firsts.starts + firsts.lengths)
    order = np.flatnonzero(real[entry])
    if options.history_order == "newest-first":
        order = order[np.lexsort((-order, span[order]))]
    length = np.bincount(span[order], minlength=len(first_rows))
    stop = length.cumsum()
    return HistoryColumn(
        leader.name,
        identifiers(leader.entries)[entry[order]].remove_unused_categories(),
        (stop - length)[span_of_row],
        stop[span_of_row],
        {f.name: aligned(f.take(first_rows), firsts.lengths).take(order) for f in followers},
    )


def as_events(histories: list[HistoryColumn], items: pd.Index) -> tuple[Array, Array, Events]:
    """Starts and stops [rows, sequences] into one array of events."""
    offsets = np.cumsum([0, *(len(history.entries) for history in histories)])[:-1]
    item = np.concatenate([history.items(items) for history in histories]).astype(np.int32)
    time = [np.full(len(h.entries), np.nan) if h.time is None else h.time for h in histories]
    events = Events(item, np.concatenate(time))
    if any(history.details for history in histories):
        frames = [pd.DataFrame(h.details, pd.RangeIndex(len(h.entries))) for h in histories]
        events = replace(events, details=pd.concat(frames, ignore_index=True))
    return (
        np.column_stack([history.start for history in histories]) + offsets,
        np.column_stack([history.stop for history in histories]) + offsets,
        events,
    )
