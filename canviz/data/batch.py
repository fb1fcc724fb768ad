"""Cases gathered into the arrays that one forward pass reads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from canviz.arrays import Array, expand_spans
from canviz.data.cases import Cases, chunks
from canviz.data.schema import Schema
from canviz.data.vocabulary import Encoded, Vocabulary
from canviz.progress import Progress, silent

BEHAVIOURS_PER_PASS = 12_000  # keeps the hidden layer in the processor's cache


@dataclass(frozen=True)
class History:
    """One sequence of every case in a batch, end to end, without padding. Arrays: [behaviours]."""

    owner: Array  # the case in the batch, ascending
    item: Array  # row in the item table
    position: Array  # 0 is the newest moment
    time: Array

    def __len__(self) -> int:
        return len(self.owner)

    def keep(self, mask: Array) -> "History":
        """Hide the other behaviours. Those that stay keep their positions."""
        return History(self.owner[mask], self.item[mask], self.position[mask], self.time[mask])


@dataclass(frozen=True)
class Batch:
    candidate: Array  # [cases] row in the item table
    fields: Encoded  # user and context fields, a row a case
    histories: tuple[History, ...]
    items: Encoded  # item fields of the whole item table

    def __len__(self) -> int:
        return len(self.candidate)

    @cached_property
    def behaviours(self) -> History:
        """All sequences end to end: the numbering that `keep` masks use."""
        names = ("owner", "item", "position", "time")
        return History(*(np.concatenate([getattr(h, n) for h in self.histories]) for n in names))

    @cached_property
    def sequence(self) -> Array:
        """Which sequence each of `behaviours` is in."""
        return np.repeat(np.arange(len(self.histories)), [len(h) for h in self.histories])

    def keep(self, mask: Array) -> "Batch":
        kept = (h.keep(mask[self.sequence == n]) for n, h in enumerate(self.histories))
        return replace(self, histories=tuple(kept))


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

    def batch(self, rows: Array, emptied: Array | None = None) -> Batch:
        """Gather cases. `emptied` [cases, sequences] marks sequences to leave out."""
        events, candidate = self.cases.events, self.cases.item[rows]
        starts, stops = self.cases.start[rows], self.cases.stop[rows]
        if emptied is not None:
            starts = np.where(emptied, stops, starts)
        histories = []
        for start, stop in zip(starts.T, stops.T, strict=True):
            event, owner = expand_spans(start, stop)
            position = events.moment[stop[owner] - 1] - events.moment[event]
            histories.append(History(owner, events.item[event], position, events.time[event]))
        fields = {name: values[rows] for name, values in self.encoded_cases.items()}
        return Batch(candidate, fields, tuple(histories), self.encoded_items)

    def batches(
        self, rows: Array | None = None, progress: Progress = silent, task: str = ""
    ) -> Iterator[tuple[Array, Batch]]:
        """The given cases, or all, in passes of even cost, each with its case numbers."""
        rows = np.arange(len(self.cases)) if rows is None else rows
        for group in chunks(self.cases.history_length[rows], BEHAVIOURS_PER_PASS):
            yield rows[group], self.batch(rows[group])
            progress(task, (group[-1] + 1) / len(rows))
