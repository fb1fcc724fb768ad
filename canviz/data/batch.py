"""Cases gathered into the arrays that one forward pass reads."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd

from canviz.arrays import Array, expand_spans
from canviz.data.cases import Cases, chunks
from canviz.data.schema import Schema
from canviz.data.vocabulary import Encoded, Vocabulary
from canviz.progress import Progress, silent

BEHAVIOURS_PER_PASS = 12_000  # keeps the hidden layer in the processor's cache
ADDED = -1


@dataclass(frozen=True)
class History:
    """One sequence of every case in a batch, end to end, without padding. Arrays: [behaviours]."""

    batch_index: Array  # the case in the batch, ascending
    item: Array  # row in the item table
    position: Array  # 0 is the newest moment
    time: Array
    back: Array  # its place in the stored history, from 0 for the newest; ADDED if it has none

    def __len__(self) -> int:
        return len(self.batch_index)

    def keep(self, mask: Array) -> History:
        """Hide the other behaviours. Those that stay keep their positions."""
        return History(*(getattr(self, column.name)[mask] for column in fields(self)))


@dataclass(frozen=True)
class Batch:
    candidate: Array  # [cases] row in the item table
    fields: Encoded  # user and context fields, a row a case
    histories: tuple[History, ...]
    items: Encoded  # item fields of the whole item table
    rows: Array  # [cases]: the stored case that each one is, or is an edit of
    age: Array | float = 0.0  # seconds by which the histories are out of date
    changed: tuple[tuple[str, str], ...] = ()  # edited fields, with their raw values
    cut_short: bool = False  # what the histories lack was never sent, rather than hidden

    def __len__(self) -> int:
        return len(self.candidate)

    @cached_property
    def behaviours(self) -> History:
        """All sequences end to end: the numbering that `keep` masks use."""
        names = [column.name for column in fields(History)]
        return History(*(np.concatenate([getattr(h, n) for h in self.histories]) for n in names))

    @cached_property
    def sequence(self) -> Array:
        """Which sequence each of `behaviours` is in."""
        return np.repeat(np.arange(len(self.histories)), [len(h) for h in self.histories])

    def keep(self, mask: Array) -> Batch:
        kept = (h.keep(mask[self.sequence == n]) for n, h in enumerate(self.histories))
        return replace(self, histories=tuple(kept))

    def variants(self, keep: Array, candidates: Array) -> Batch:
        """Copies of this one case, each with a row of `keep` and a candidate."""
        histories = []
        for number, history in enumerate(self.histories):
            batch_index, kept = np.nonzero(keep[:, self.sequence == number])
            histories.append(replace(history.keep(kept), batch_index=batch_index))
        copies = np.zeros(len(candidates), int)
        same = {name: values[copies] for name, values in self.fields.items()}
        rows = self.rows[copies]
        return replace(
            self, candidate=candidates, fields=same, histories=tuple(histories), rows=rows
        )


@dataclass(frozen=True)
class Dataset:
    """Cases together with what it takes to feed them to a model."""

    schema: Schema
    vocabulary: Vocabulary
    items: pd.DataFrame  # id, name, category, popularity, sampling_share
    item_fields: pd.DataFrame  # raw values, a row an item
    cases: Cases

    @cached_property
    def encoded_items(self) -> Encoded:
        return self.vocabulary.encode(self.schema.item_fields, self.item_fields)

    @cached_property
    def encoded_cases(self) -> Encoded:
        return self.vocabulary.encode(self.schema.case_fields, self.cases.fields)

    @cached_property
    def item_rows(self) -> pd.Index:
        """Finds an item's row from its own id."""
        return pd.Index(self.items["id"])

    def batch(self, rows: Array, emptied: Array | None = None, delay: Array | float = 0.0) -> Batch:
        """Gather cases. `emptied` [cases, sequences] marks sequences to leave out, and behaviours
        of the last `delay` seconds have not arrived yet."""
        events, candidate = self.cases.events, self.cases.item[rows]
        starts, stops = self.cases.start[rows], self.cases.stop[rows]
        if emptied is not None:
            starts = np.where(emptied, stops, starts)
        histories = []
        for start, stop in zip(starts.T, stops.T, strict=True):
            event, batch_index = expand_spans(start, stop)
            back = stop[batch_index] - 1 - event
            if np.any(delay):
                arrived = ~(events.time[event] > (self.cases.time[rows] - delay)[batch_index])
                event, batch_index, back = event[arrived], batch_index[arrived], back[arrived]
                stop = start + np.bincount(batch_index, minlength=len(rows))
            position = events.moment[stop[batch_index] - 1] - events.moment[event]
            histories.append(
                History(batch_index, events.item[event], position, events.time[event], back)
            )
        fields = {name: values[rows] for name, values in self.encoded_cases.items()}
        return Batch(candidate, fields, tuple(histories), self.encoded_items, rows, delay)

    def details(self, batch: Batch) -> pd.DataFrame:
        """The numbers and codes of each of `batch.behaviours`. An added behaviour has none."""
        seen, stored = batch.behaviours, self.cases.events.details
        event = self.cases.stop[batch.rows[seen.batch_index], batch.sequence] - 1 - seen.back
        return stored.reindex(np.where(seen.back == ADDED, -1, event)).reset_index(drop=True)

    def groups(self, rows: Array) -> list[Array]:
        """The rows in passes of even cost."""
        return [rows[part] for part in chunks(self.cases.history_length[rows], BEHAVIOURS_PER_PASS)]

    def batches(
        self, rows: Array | None = None, progress: Progress = silent, task: str = ""
    ) -> Iterator[tuple[Array, Batch]]:
        """The given cases, or all, in passes of even cost, each with its case numbers."""
        rows = np.arange(len(self.cases)) if rows is None else rows
        groups = self.groups(rows)
        for done, group in enumerate(groups, 1):
            yield group, self.batch(group)
            progress(task, done / len(groups))
