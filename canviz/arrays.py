"""Array helpers shared by every layer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def expand_spans(start: Array, stop: Array) -> tuple[Array, Array]:
    """Every index in the half-open spans, and the number of the span it came from."""
    length = stop - start
    owner = np.repeat(np.arange(len(start)), length)
    return np.arange(len(owner)) + (start - (np.cumsum(length) - length))[owner], owner


def sigmoid(logit: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0.0, -logit)))


def logit_of(probability: Array) -> Array:
    """Finite, even where a float32 probability has been rounded to 0 or 1."""
    bounded = probability.astype(np.float64).clip(1e-30, 1 - 3e-8)
    return np.asarray(np.log(bounded) - np.log1p(-bounded), np.float32)


def ratio(numerator: Array, denominator: Array) -> Array:
    """Elementwise quotient that is NaN, without a warning, where nothing was counted."""
    return np.asarray(numerator / np.where(denominator == 0, np.nan, denominator))


def group_sums(values: Array, group: Array, groups: int) -> Array:
    """Sum the rows of `values` [rows, columns] into [groups, columns]."""
    from scipy.sparse import csc_array  # late: the first page does not need SciPy

    rows = len(group)
    membership = csc_array(
        (np.ones(rows, values.dtype), group, np.arange(rows + 1)), shape=(groups, rows)
    )
    return np.asarray(membership @ values)
