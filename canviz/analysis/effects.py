"""One case: what the model attended to, and what each behaviour does to the score."""

import math
from dataclasses import dataclass

import numpy as np

from canviz.analysis.attention import MIN_LENGTH, attention_shares
from canviz.arrays import Array
from canviz.capabilities import Capabilities
from canviz.data.batch import Batch
from canviz.model import AttentionTrace, Model, Trace, even_attention


@dataclass(frozen=True)
class Effects:
    """Arrays follow `Batch.behaviours` unless said. For a recording, effects are NaN."""

    logit: float
    empty_logit: float
    attention: Array
    share: Array  # of its sequence's attention
    maps: Array | None  # [behaviours, attention maps]
    padding: Array  # [sequences]: the share of attention that went to padding
    gate: Array | None  # [behaviours, width]; NaN in a sequence that has no gates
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
    """What the `model` attends to in one `case`, and what hiding each part of it does."""
    trace, count = model.trace(case), len(case.behaviours)
    items = np.unique(case.behaviours.item)
    groups = [
        np.ones(count, bool),
        np.eye(count, dtype=bool),
        items[:, None] == case.behaviours.item,
    ]
    effects = np.full(1 + count + len(items), np.nan)
    if model.capabilities.rescores:
        effects = removal_effects(model, case, np.vstack(groups))
    everything, removal, item_removal = np.split(effects, [1, 1 + count])
    sequences = trace.attention or [AttentionTrace(even_attention(h)) for h in case.histories]
    attention = np.concatenate([sequence.weight for sequence in sequences])
    maps = [sequence.maps for sequence in sequences if sequence.maps is not None]
    disagrees = np.zeros(count, bool)
    if not model.capabilities.lacks("attention", "rescoring"):
        for number in range(len(case.histories)):
            rows = case.sequence == number
            disagrees[rows] = _far_apart(np.abs(attention[rows]), np.abs(removal[rows]))
    return Effects(
        logit=float(trace.logit[0]),
        empty_logit=float(trace.logit[0] - everything[0]),
        attention=attention,
        share=attention_shares(attention, case.sequence),
        maps=np.vstack(maps) if maps else None,
        padding=np.array([0 if s.padding is None else s.padding[0] for s in sequences]),
        gate=behaviour_gates(model.capabilities, case, trace)
        if model.capabilities.has_behaviour_gates
        else None,
        removal=removal,
        disagrees=disagrees,
        items=items,
        item_removal=item_removal,
    )


def behaviour_gates(capabilities: Capabilities, case: Batch, trace: Trace) -> Array:
    """[behaviours, width], from the `trace` of one `case`. NaN in a sequence with no gates."""
    sites = capabilities.behaviour_gates
    gate = np.full((len(case.behaviours), sites[0].width), np.nan, np.float32)
    for site, gates in zip(sites, trace.gates, strict=False):
        gate[case.sequence == site.sequence] = gates.value
    return gate


def head_effects(model: Model, case: Batch) -> Array:
    """[sites of behaviour gates, heads]: the logit minus the logit with that head shut."""
    cases, sites = model.freezable([case]), model.capabilities.behaviour_gates
    numbers = np.arange(len(cases.mean))
    heads = model.capabilities.head_gates[: len(sites) * sites[0].heads]
    logit, *shut = (
        cases.logits(np.where(np.isin(numbers, h), 0, np.nan))[0] for h in (numbers[:0], *heads)
    )
    return np.asarray(logit - np.reshape(shut, (len(sites), -1)))


def _far_apart(attention: Array, effect: Array) -> Array:
    """In the top tenth by one measure, and outside the top three tenths by the other."""
    if len(attention) < MIN_LENGTH:
        return np.zeros(len(attention), bool)
    top = math.ceil(len(attention) / 10)
    ranks = np.array([np.searchsorted(np.sort(-size), -size) for size in (attention, effect)])
    return np.asarray((ranks.min(0) < top) & (ranks.max(0) >= 3 * top))
