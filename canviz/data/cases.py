"""Cases in columns, with histories as spans of one shared event array."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from canviz.arrays import Array, expand_spans

SECOND_LABEL = "second_label"


@dataclass(frozen=True)
class Events:
    """Behaviours, oldest first within any span."""

    item: Array  # row in the item table
    time: Array  # seconds; NaN where the source has none
    details: pd.DataFrame = field(default_factory=pd.DataFrame)  # such as a rating; for people

    def take(self, index: Array) -> Events:
        details = self.details.iloc[index] if self.details.columns.size else self.details
        return Events(self.item[index], self.time[index], details.reset_index(drop=True))

    @cached_property
    def moment(self) -> Array:
        """Counts up at each new timestamp, so that one basket shares one position."""
        return np.cumsum(np.diff(self.time, prepend=np.nan) != 0, dtype=np.int32)


@dataclass(frozen=True)
class Cases:
    table: pd.DataFrame  # user (own id), item (row in the item table), time, label, note,
    # and SECOND_LABEL where there is one
    fields: pd.DataFrame  # raw values of the user and context fields
    start: Array  # [cases, sequences]
    stop: Array  # [cases, sequences]
    events: Events

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def item(self) -> Array:
        return np.asarray(self.table["item"])

    @cached_property
    def label(self) -> Array:
        return np.asarray(self.table["label"])

    @cached_property
    def time(self) -> Array:
        return np.asarray(self.table["time"])

    @cached_property
    def user_code(self) -> Array:
        return np.asarray(pd.factorize(self.table["user"])[0])

    @cached_property
    def history_length(self) -> Array:
        return np.asarray((self.stop - self.start).sum(axis=1))

    @cached_property
    def measured(self) -> Array:
        """The cases that count in metrics. One with a note is there as an example only."""
        return np.flatnonzero(self.table["note"].isna())

    def take(self, rows: Array) -> Cases:
        return Cases(
            self.table.iloc[rows].reset_index(drop=True),
            self.fields.iloc[rows].reset_index(drop=True),
            self.start[rows],
            self.stop[rows],
            self.events,
        )

    def event_uses(self) -> Array:
        """How many of the histories hold each event."""
        size = len(self.events.item) + 1
        opened = np.bincount(self.start.ravel(), minlength=size)
        return np.cumsum(opened - np.bincount(self.stop.ravel(), minlength=size))[:-1]

    def without_unused_events(self) -> Cases:
        used = self.event_uses() > 0
        new_index = np.concatenate([[0], np.cumsum(used)])
        events = self.events.take(used)
        return replace(self, start=new_index[self.start], stop=new_index[self.stop], events=events)

    def cut_to(self, limits: list[int]) -> Cases:
        """Keep the newest behaviours of each sequence."""
        return replace(self, start=np.maximum(self.start, self.stop - np.array(limits)))

    def without_repeats(self) -> Cases:
        """Each history as if its candidate had never been in it. Spans are no longer shared."""
        event, span = expand_spans(self.start.ravel(), self.stop.ravel())
        other = self.events.item[event] != self.item[span // self.start.shape[1]]
        length = np.bincount(span[other], minlength=self.start.size).reshape(self.start.shape)
        stop = length.cumsum().reshape(length.shape)
        return replace(self, start=stop - length, stop=stop, events=self.events.take(event[other]))

    def repeat_count(self, item: Array | None = None) -> Array:
        """How often each case's candidate, or else its entry of `item`, is in its history."""
        counts, item = np.zeros(len(self), np.int32), self.item if item is None else item
        for rows in chunks(self.history_length, 2_000_000):
            for start, stop in zip(self.start[rows].T, self.stop[rows].T, strict=True):
                event, owner = expand_spans(start, stop)
                repeats = owner[self.events.item[event] == item[rows][owner]]
                counts[rows] += np.bincount(repeats, minlength=len(rows))
        return counts


def case_table(user: object, item: Array, time: Array, label: Array) -> pd.DataFrame:
    columns = {"user": user, "item": item.astype(np.int32), "time": time}
    no_note = pd.Categorical.from_codes(np.full(len(item), -1, np.int8), pd.Index([], dtype="str"))
    return pd.DataFrame(columns | {"label": label.astype(np.int8), "note": no_note}, copy=False)


def chunks(history_length: Array, behaviours: int) -> list[Array]:
    """Consecutive groups of cases that each hold about `behaviours` behaviours."""
    cost = np.cumsum(history_length + 4)  # an empty history costs something too
    if not len(cost):
        return []
    group = (cost - 1) * max(round(cost[-1] / behaviours), 1) // cost[-1]
    return np.split(np.arange(len(group)), np.flatnonzero(np.diff(group)) + 1)
