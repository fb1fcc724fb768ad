"""The same cases with less history: cut short, or out of date."""

from dataclasses import replace

import numpy as np

from canviz.arrays import Array
from canviz.data.batch import Batch, Dataset
from canviz.model import Model

DELAYS = (0, 1, 10, 30, 60, 300, 1_800, 3_600, 21_600, 86_400)
_LENGTHS = (0, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1_000, 2_000)


def lengths_to_try(data: Dataset) -> list[int]:
    """Round lengths of history, up to the longest in `data`."""
    longest = int((data.cases.stop - data.cases.start).max())
    return [*(length for length in _LENGTHS if length < longest), longest]


def cut(batch: Batch, length: int) -> Batch:
    """With the newest `length` behaviours of each sequence."""
    return replace(batch.keep(batch.behaviours.back < length), cut_short=True)


def cut_logits(model: Model, data: Dataset, rows: Array, length: int) -> Array:
    """The logits of the cases `rows`, with each sequence cut to `length`."""
    batches = (cut(batch, length) for _, batch in data.batches(rows))
    return np.concatenate([model.score(batch) for batch in batches])


def freshness(data: Dataset) -> Array:
    """Seconds from each case's newest behaviour to the case. Infinite if it has none."""
    cases = data.cases
    newest = np.where(cases.stop > cases.start, cases.events.time[cases.stop - 1], -np.inf)
    return np.asarray(cases.time - newest.max(1))


def stale_logits(
    model: Model, data: Dataset, rows: Array, fresh: Array, delay: float, reads_age: bool
) -> Array:
    """`fresh` are the rows' own logits. They stand wherever the delay hides nothing."""
    logits, changed = fresh.copy(), (freshness(data)[rows] < delay) | reads_age
    if delay and changed.any():
        groups = data.groups(rows[changed])
        logits[changed] = np.concatenate([model.score(data.batch(g, None, delay)) for g in groups])
    return logits
