"""Embeddings behind an LRU cache of ids, where a miss gets the default vector."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count

import numpy as np
import pandas as pd

from canviz.arrays import Array, expand_spans
from canviz.data.batch import Batch, Dataset
from canviz.data.schema import UNKNOWN

MOST_LOOKUPS = 1_500_000
WARM_UP = 0.25  # of the requests, replayed and not measured


def lru_hits(keys: Array, size: int) -> Array:
    """Whether each lookup finds its key among the `size` most recently used."""
    tickets = count()
    lookup = lru_cache(size)(lambda key: next(tickets))
    loaded = np.fromiter(map(lookup, keys.tolist()), np.int64, len(keys))
    # A miss draws a new ticket, higher than any before it.
    return np.asarray(np.diff(np.maximum.accumulate(loaded), prepend=-1) == 0)


@dataclass(frozen=True)
class Lookups:
    """What the cases look up, in time order. The cases of one user at one moment are one request:
    apart, a negative would find in the cache all that its positive had just missed."""

    data: Dataset
    request: Array  # [cases]; -1 for a case that is not replayed
    pairs: pd.Index  # request x `ids` + key, each once, in order

    @classmethod
    def of(cls, data: Dataset) -> Lookups:
        """The lookups of the measured cases of `data`, up to MOST_LOOKUPS."""
        cases, request = data.cases, np.full(len(data.cases), -1)
        rows = cases.measured[
            np.lexsort((cases.user_code[cases.measured], cases.time[cases.measured]))
        ]
        moment = np.diff(cases.time[rows], prepend=np.nan) != 0
        opens = moment | (np.diff(cases.user_code[rows], prepend=-1) != 0)
        fits = np.cumsum(opens * (cases.history_length[rows] + 2)) <= MOST_LOOKUPS
        rows, first = rows[fits], rows[fits & opens]
        request[rows] = opens[fits].cumsum() - 1
        blank, item = cls(data, request, pd.Index([])), data.encoded_items["item"]
        event, span = expand_spans(cases.start[first].ravel(), cases.stop[first].ravel())
        looked_up = [
            blank._pair(first[span // cases.start.shape[1]], item[cases.events.item[event]]),
            blank._pair(rows, item[cases.item[rows]]),
        ]
        if "user" in data.encoded_cases:
            looked_up.append(blank._user_pair(first, data.encoded_cases["user"][first]))
        pairs = pd.unique(np.concatenate(looked_up))
        pairs = pairs[pairs >= 0]
        return replace(blank, pairs=pd.Index(pairs[np.argsort(pairs // blank.ids, kind="stable")]))

    @property
    def ids(self) -> int:
        """Items' codes, then users'."""
        return sum(f.size for f in self.data.schema.fields if f.name in ("item", "user"))

    @property
    def keys(self) -> Array:
        """The id of each lookup."""
        return np.asarray(self.pairs % self.ids)

    @property
    def warm_cases(self) -> Array:
        """The cases that come after the warm-up."""
        return np.flatnonzero(self.request >= self._first_warm)

    def hit_rate(self, hits: Array) -> float:
        """The share of `hits` after the warm-up."""
        return float(hits[self.pairs // self.ids >= self._first_warm].mean())

    def served(self, batch: Batch, hits: Array) -> Batch:
        """The batch with every id that missed made unknown. The item's other fields stay."""
        found = np.append(hits, True)  # an unknown id is not looked up

        def missed(pairs: Array) -> Array:
            return np.asarray(~found[self.pairs.get_indexer(pd.Index(pairs))])

        wanted = np.concatenate([batch.candidate, batch.behaviours.item])
        rows = np.concatenate([batch.rows, batch.rows[batch.behaviours.batch_index]])
        items = {name: values[wanted] for name, values in batch.items.items()}
        items["item"][missed(self._pair(rows, items["item"]))] = UNKNOWN
        fields = dict(batch.fields)
        if "user" in fields:
            fields["user"] = np.where(
                missed(self._user_pair(batch.rows, fields["user"])), UNKNOWN, fields["user"]
            )
        # Each use of an item gets a row of its own, as one request may miss what another finds.
        candidate, *past = np.split(
            np.arange(len(wanted)), np.cumsum([len(batch), *map(len, batch.histories)])[:-1]
        )
        histories = tuple(
            replace(h, item=item) for h, item in zip(batch.histories, past, strict=True)
        )
        return replace(batch, candidate=candidate, fields=fields, histories=histories, items=items)

    @property
    def _first_warm(self) -> int:
        return int(WARM_UP * (self.request.max() + 1))

    def _pair(self, rows: Array, code: Array, offset: int = 0) -> Array:
        pair = self.request[rows] * self.ids + offset + code
        return np.asarray(np.where(code > UNKNOWN, pair, -1))

    def _user_pair(self, rows: Array, code: Array) -> Array:
        return self._pair(rows, code, self.data.schema.fields[0].size)
