"""Invented negatives for prepared rows that are all choices: two users' rows swap their items."""

from dataclasses import replace

import numpy as np

from canviz.arrays import Array
from canviz.data.cases import SECOND_LABEL, Cases
from canviz.data.negatives import uniform


def with_swapped_negatives(cases: Cases, count: int, users_repeat: bool, seed: int) -> Cases:
    """Each case, followed by `count` copies that have a nearby case's item and the label 0.

    A pair gives each of its items once as a positive and once as a negative, or else is dropped
    whole, so an item's popularity says nothing about the label.

    Args:
        cases: Positives in the order of time, or in any order if they have none.
        users_repeat: If not, an item in a user's history would give itself away as a negative.
    """
    rows = np.arange(len(cases))
    first = _partners(cases, rows, users_repeat, seed, 0)
    rows = rows[first != rows]
    partners = [first[rows]]
    for draw in range(1, count):
        found = _partners(cases, rows, users_repeat, seed, draw)
        partners.append(np.where(found == rows, partners[0], found))
    made = cases.take(np.repeat(rows, count + 1))
    table = made.table.assign(
        item=cases.item[np.column_stack([rows, *partners]).ravel()],
        label=(np.arange(len(made)) % (count + 1) == 0).astype(np.int8),
    )
    if SECOND_LABEL in table:
        table[SECOND_LABEL] = table[SECOND_LABEL].where(table["label"] == 1)
    return replace(made, table=table)


def _partners(cases: Cases, rows: Array, users_repeat: bool, seed: int, draw: int) -> Array:
    """For each of the rows, the row that it swaps with, or itself if that pair cannot swap."""
    window = (
        np.clip(len(rows) // 100, 200, 5_000) if np.isfinite(cases.time).any() else 100 * len(rows)
    )
    mixed = rows[np.argsort(np.arange(len(rows)) + window * uniform(rows, seed, draw))]
    one, other = mixed[0 : len(rows) - 1 : 2], mixed[1::2]
    partner = np.arange(len(cases))
    partner[one], partner[other] = other, one
    barred = (cases.user_code[partner] == cases.user_code) | (cases.item[partner] == cases.item)
    if not users_repeat:
        barred |= (cases.repeat_count(cases.item[partner]) > 0) | (cases.repeat_count() > 0)
    return np.asarray(np.where(barred | barred[partner], np.arange(len(cases)), partner)[rows])
