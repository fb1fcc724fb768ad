"""One case: what the model attended to, and what each behaviour does to the score."""

import math
from dataclasses import dataclass

import numpy as np

from canviz.analysis.attention import MIN_LENGTH, attention_shares
from canviz.analysis.gate_prices import head_gates
from canviz.arrays import Array
from canviz.data.batch import Batch
from canviz.model import Model


@dataclass(frozen=True)
class Effects:
    """Arrays follow `Batch.behaviours` unless said."""

    logit: float
    empty_logit: float
    attention: Array
    share: Array  # of its sequence's attention
    gate: Array | None  # [behaviours, width]
    removal: Array  # the logit minus the logit with that behaviour hidden
    disagrees: Array  # attention and removal effect rank it far apart
    items: Array  # the distinct items of the history
    item_removal: Array  # [items]: with every occurrence hidden together

    def strongest(self, sign: int) -> int | None:
        """The item whose removal effect goes furthest that way, if any goes that way."""
        signed = sign * self.item_removal
        return int(self.items[signed.argmax()]) if signed.max(initial=0) > 0 else None


def removal_effects(model: Model, case: Batch, groups: Array | None = None) -> Array:
    """The effect of hiding each behaviour, or each of `groups` [groups, behaviours]."""
    count = len(case.behaviours)
    groups = np.eye(count, dtype=bool) if groups is None else groups
    logits = model.rescore(case, ~np.vstack([np.zeros(count, bool), groups]))
    return np.asarray(logits[0] - logits[1:])


def measure_effects(model: Model, case: Batch) -> Effects:
    trace, count = model.trace(case), len(case.behaviours)
    items = np.unique(case.behaviours.item)
    groups = [
        np.ones(count, bool),
        np.eye(count, dtype=bool),
        items[:, None] == case.behaviours.item,
    ]
    everything, removal, item_removal = np.split(
        removal_effects(model, case, np.vstack(groups)), [1, 1 + count]
    )
    attention = np.concatenate([sequence.attention for sequence in trace.sequences])
    gates = [sequence.gate for sequence in trace.sequences if sequence.gate is not None]
    disagrees = np.zeros(count, bool)
    for number in range(len(case.histories) if model.architecture.has_attention else 0):
        own = case.sequence == number
        disagrees[own] = _far_apart(np.abs(attention[own]), np.abs(removal[own]))
    return Effects(
        logit=float(trace.logit[0]),
        empty_logit=float(trace.logit[0] - everything[0]),
        attention=attention,
        share=attention_shares(attention, case.sequence),
        gate=np.vstack(gates) if gates else None,
        removal=removal,
        disagrees=disagrees,
        items=items,
        item_removal=item_removal,
    )


def head_effects(model: Model, case: Batch) -> Array:
    """[sequences, heads]: the logit minus the logit with that head shut."""
    pooled, changes = model.pool(case), []
    for gates in head_gates(model.architecture, len(case.histories)):
        level = np.full(pooled.output.shape[1], np.nan)
        level[gates] = 0
        changes.append(model.decide(pooled, pooled.frozen(level)))
    own = model.decide(pooled, pooled.output)
    return np.asarray(own - np.reshape(changes, (len(case.histories), -1)))


def _far_apart(attention: Array, effect: Array) -> Array:
    """In the top tenth by one measure, and outside the top three tenths by the other."""
    if len(attention) < MIN_LENGTH:
        return np.zeros(len(attention), bool)
    top = math.ceil(len(attention) / 10)
    ranks = np.array([np.searchsorted(np.sort(-size), -size) for size in (attention, effect)])
    return np.asarray((ranks.min(0) < top) & (ranks.max(0) >= 3 * top))
