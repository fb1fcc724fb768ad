"""Made-up rows for the examples: already encoded, with 0 for padding.

A user clicks more on an item if their history holds another from its aisle.
"""

import numpy as np
import pandas as pd

USERS, ITEMS, AISLES, LENGTH = 300, 61, 13, 10


def aisle(item):
    return np.where(item > 0, item % (AISLES - 1) + 1, 0)


def make_rows(count, seed, pad_left=False):
    """A dict of arrays, as the libraries take it. A DataFrame with lists in it would do too."""
    random = np.random.default_rng(seed)
    item, length = random.integers(1, ITEMS, count), random.integers(LENGTH + 1, size=count)
    history = random.integers(1, ITEMS, (count, LENGTH)) * (np.arange(LENGTH) < length[:, None])
    history = history[:, ::-1].copy() if pad_left else history
    related = (aisle(history) == aisle(item)[:, None]).any(1)
    return {
        "user_id": random.integers(1, USERS, count),
        "item_id": item,
        "cate_id": aisle(item),
        "hist_item_id": history,
        "hist_cate_id": aisle(history),
        "seq_length": length,
        "label": (random.random(count) < np.where(related, 0.85, 0.15)).astype(int),
    }


def item_names():
    item = np.arange(1, ITEMS)
    names = [f"Item {number} of aisle {aisle(number)}" for number in item]
    return pd.DataFrame({"item_id": item, "name": names})
