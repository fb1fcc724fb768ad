"""Whether a list column has an entry for each behaviour, or is only as wide as the history."""

import re

import numpy as np
import pandas as pd

from canviz.adapters.dependence import follows
from canviz.arrays import Array
from canviz.ingest.headers import HISTORY, header_key

MAX_ROWS = 20_000
_EPOCH_1973 = 1e8
_MIN_PADDED_ROWS = 5  # in fewer, any column may have one value at all the padding


def is_per_behaviour(name: str, cells: Array, ids: Array, real: Array) -> bool:
    """Judge a column of one width with a padded history.

    `cells` is the column, as [rows, slots, ...]. `ids` is the history and `real` its mask, both
    [rows, slots]. What the values cannot settle is left to the model: see `masked_with_history`.
    """
    cells = cells.reshape(*real.shape, -1)[:MAX_ROWS]
    ids, real = ids[:MAX_ROWS], real[:MAX_ROWS]
    codes = pd.factorize(cells.ravel())[0].reshape(cells.shape)
    codes = codes[..., 0] if codes.shape[2] == 1 else _one_code_a_cell(codes)
    has_padding = np.count_nonzero(~real.all(1)) >= _MIN_PADDED_ROWS
    if (has_padding and _padded_alike(codes, real)) or follows(ids[real], codes[real]):
        return True
    if cells.dtype.kind in "if" and _orders_behaviours(cells[..., 0], real):
        return True
    if has_padding:
        return False
    # Full histories have no padding to show it, which leaves a mask and the name.
    key = header_key(name)
    return bool(HISTORY.search(key) or (re.search("mask", key) and (cells == 1).all()))


def _one_code_a_cell(codes: Array) -> Array:
    rows = pd.DataFrame(codes.reshape(-1, codes.shape[2]))
    return np.asarray(pd.util.hash_pandas_object(rows, index=False)).reshape(codes.shape[:2])


def _padded_alike(codes: Array, real: Array) -> bool:
    """One filler stands wherever the history is padded, and gives way where it is not."""
    filler = np.unique(codes[~real])
    if len(filler) != 1:
        return False
    # Tags that never reach the slots where histories end would pass the first test too.
    contested = real & ~real.all(0)
    filled = codes != filler[0]
    if not contested.any():
        return bool(filled.any() and not real.any(1).all())
    return bool(filled[contested].mean() > filled[real].mean() / 2 > 0)


def _orders_behaviours(numbers: Array, real: Array) -> bool:
    """Positions, which count up or down, or clock times that run one way."""
    steps = np.diff(numbers.astype(float), axis=1)[real[:, 1:] & real[:, :-1]]
    if not steps.any() or not ((steps >= 0).all() or (steps <= 0).all()):
        return False
    return bool((np.abs(steps) == 1).all() or numbers[real].min() > _EPOCH_1973)
