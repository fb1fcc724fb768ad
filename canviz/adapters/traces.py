"""Traces from the weights and gates that someone else's model gave."""

import numpy as np

from canviz.anatomy import Anatomy
from canviz.arrays import Array, group_sums, logit_of, ratio
from canviz.data.batch import History
from canviz.model import GateTrace, SequenceTrace


def attention_trace(
    anatomy: Anatomy, history: History, weights: Array | None, on_padding: Array | None
) -> SequenceTrace:
    """From weights [behaviours, maps], and the size of those on padding [cases, maps]."""
    maps = len(anatomy.attention_maps)
    if weights is None or on_padding is None:
        even = (1 / np.bincount(history.owner)[history.owner]).astype(np.float32)
        return SequenceTrace(even, np.repeat(even[:, None], maps, 1) if maps else None)
    on_behaviours = group_sums(np.abs(weights), history.owner, len(on_padding))
    share = np.nan_to_num(ratio(on_padding, on_padding + on_behaviours)).mean(1)
    each = np.broadcast_to(weights, (len(weights), maps)) if maps else None
    return SequenceTrace(weights.mean(1), each, share)


def gate_trace(history: History, attention: SequenceTrace, values: Array) -> GateTrace:
    return GateTrace(history.owner, attention.attention, values, logit_of(values))
