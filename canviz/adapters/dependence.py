"""Whether a column's values go with the item or the user, judged by the rows that repeat one."""

import numpy as np
import pandas as pd

from canviz.arrays import Array

MIN_REPEATS = 20
AGREEMENT = 0.99
_MIN_BY_CHANCE = 3  # a flag that is nearly always off agrees with anything


def follows(keys: Array, values: Array) -> bool:
    """Whether rows with the same key have the same value, and far more often than by chance."""
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    differs = _differs_from_first(keys, codes)
    by_chance = len(differs) * (1 - np.square(np.bincount(codes) / len(codes)).sum())
    if len(differs) < MIN_REPEATS or by_chance < _MIN_BY_CHANCE:
        return False
    return bool(differs.mean() <= 1 - AGREEMENT and differs.sum() <= by_chance / 10)


def never_differs(keys: Array, values: Array) -> bool:
    """Whether no key has two values."""
    return not _differs_from_first(keys, pd.factorize(values, use_na_sentinel=False)[0]).any()


def same_for_any_item(keys: Array, items: Array, values: Array) -> bool:
    """Whether rows that share a key, such as their user, have one value whatever their item."""
    table = pd.DataFrame({"key": keys, "item": items})
    distinct = ~table.duplicated().to_numpy()
    return follows(keys[distinct], values[distinct])


def _differs_from_first(keys: Array, codes: Array) -> Array:
    """An entry for each row whose key came before."""
    key = pd.factorize(keys, use_na_sentinel=False)[0]
    first = np.zeros(key.max(initial=0) + 1, int)
    first[key[::-1]] = np.arange(len(key))[::-1]
    return np.asarray((codes != codes[first[key]])[first[key] != np.arange(len(key))])
