"""How a behaviour relates to the candidate."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from canviz.arrays import Array
from canviz.data.batch import Batch, Dataset, History
from canviz.data.schema import UNKNOWN, Field, Schema
from canviz.data.splits import sample

SIMILAR = 0.25  # standard deviations of a number field
MOST_FIELDS = 6
_PAIRED_ITEMS = 2_000
_LIFT = 2.0
_MIN_PAIRS = 5


@dataclass(frozen=True)
class Relation:
    """One way in which a behaviour can be like the candidate."""

    name: str  # "same category"
    noun: str  # "category", as in "category matcher"


def relations(schema: Schema) -> list[Relation]:
    """From closest to loosest. The last, recency, is about the behaviour alone."""
    by_field = [
        Relation(f"{'similar' if f.kind == 'number' else 'same'} {_spoken(f)}", _spoken(f))
        for f in _related_fields(schema)
    ]
    return [
        Relation("same item", "repeat"),
        *by_field,
        Relation("often together", "companion"),
        Relation("recent", "recency"),
    ]


class RelationFinder:
    """Tells which relations hold among the items of `data`."""

    def __init__(self, data: Dataset) -> None:
        self._fields = _related_fields(data.schema)
        self._slot, self._together = _often_together(data)

    def holds(self, batch: Batch, history: History) -> Array:
        """[relations, behaviours]. Only the first holds for a repeat of the candidate."""
        oldest = np.zeros(len(batch), int)
        np.maximum.at(oldest, history.batch_index, history.position)
        of_items = self.between(batch, history.item, batch.candidate[history.batch_index])
        recent = history.position * 5 <= oldest[history.batch_index]
        return np.vstack([of_items, recent & ~of_items[0]])

    def between(self, batch: Batch, item: Array, other: Array) -> Array:
        """[relations but recency, pairs], for pairs of the items of `batch`."""
        others = [
            *(
                _alike(f, batch.items[f.name][item], batch.items[f.name][other])
                for f in self._fields
            ),
            self._together[self._slot[item], self._slot[other]],
        ]
        return np.array([item == other, *(holds & (item != other) for holds in others)])


def _spoken(field: Field) -> str:
    return field.name.replace("_", " ")


def _related_fields(schema: Schema) -> list[Field]:
    """Finer fields first: a category before its department, and numbers last."""
    return sorted(schema.item_fields[1 : 1 + MOST_FIELDS], key=lambda field: -field.size)


def _alike(field: Field, one: Array, other: Array) -> Array:
    if field.kind == "number":  # a missing number is exactly 0
        return np.asarray((np.abs(one - other) < SIMILAR) & (one != 0) & (other != 0))
    if field.kind == "category":
        return np.asarray((one == other) & (one > UNKNOWN))
    return np.asarray(((one[:, :, None] == other[:, None]).any(2) & (one > UNKNOWN)).any(1))


def _often_together(data: Dataset) -> tuple[Array, Array]:
    """Each item's slot, and which slots meet in baskets (or histories) twice as often as chance."""
    from scipy.sparse import csr_array

    popular = np.argsort(-data.items["popularity"].to_numpy(), kind="stable")[:_PAIRED_ITEMS]
    slot = np.full(len(data.items), len(popular))
    slot[popular] = np.arange(len(popular))
    one_per_user = np.unique(data.cases.user_code, return_index=True)[1]
    seen = data.batch(sample(np.sort(one_per_user), 5_000, seed=0)).behaviours
    basket = pd.MultiIndex.from_arrays([seen.batch_index, seen.time]).factorize()[0]
    baskets = np.isfinite(seen.time).all() and len(seen) >= 2 * (basket.max(initial=0) + 1)
    group = basket if baskets else seen.batch_index
    shape = int(group.max(initial=0)) + 1, len(popular) + 1
    member = csr_array((np.ones(len(seen), np.float32), (group, slot[seen.item])), shape).sign()
    count, size = member.sum(0), member.sum(1)
    expected = np.outer(count, count) * (size * (size - 1)).sum() / max(size.sum(), 1) ** 2
    met = (member.T @ member).toarray()
    together = (met >= _MIN_PAIRS) & (met >= _LIFT * expected)
    together[-1] = together[:, -1] = False
    return slot, together
