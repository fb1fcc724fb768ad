"""Traces from the weights and gates that someone else's model gave."""

from collections.abc import Mapping

import numpy as np

from canviz.arrays import Array, group_sums, logit_of, ratio
from canviz.capabilities import AttentionSite, Capabilities
from canviz.data.batch import Batch, History
from canviz.model import AttentionTrace, GateTrace, Trace, even_attention


def assemble_trace(
    capabilities: Capabilities,
    batch: Batch,
    logit: Array,
    attention: Mapping[int, tuple[Array, Array]],
    gates: Mapping[int, Array],
) -> Trace:
    """By sequence: `attention` has weights [behaviours, maps] and the size of those on padding
    [cases, maps], and `gates` [behaviours, width]. A sequence with no weights is averaged."""
    weights = [even_attention(history) for history in batch.histories]
    sites: dict[str, AttentionTrace | GateTrace] = {}
    for number, site in enumerate(capabilities.of_type(AttentionSite)):
        if number in attention:
            traced = _attention_trace(site, batch.histories[number], *attention[number])
        else:
            maps = np.repeat(weights[number][:, None], len(site.maps), 1) if site.maps else None
            traced = AttentionTrace(weights[number], maps)
        sites[site.name], weights[number] = traced, traced.weight
    for gate_site, (number, value) in zip(capabilities.gates, gates.items(), strict=True):
        batch_index = batch.histories[number].batch_index
        sites[gate_site.name] = GateTrace(batch_index, weights[number], value, logit_of(value))
    return Trace(logit, sites)


def _attention_trace(
    site: AttentionSite, history: History, weights: Array, on_padding: Array
) -> AttentionTrace:
    on_behaviours = group_sums(np.abs(weights), history.batch_index, len(on_padding))
    share = np.nan_to_num(ratio(on_padding, on_padding + on_behaviours)).mean(1)
    maps = np.broadcast_to(weights, (len(weights), len(site.maps))) if site.maps else None
    return AttentionTrace(weights.mean(1), maps, share)
