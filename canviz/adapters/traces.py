"""Traces from the weights and gates that someone else's model gave."""

from collections.abc import Mapping, Sequence

import numpy as np

from canviz.arrays import Array, group_sums, ratio
from canviz.capabilities import AttentionSite, Capabilities
from canviz.data.batch import Batch, History
from canviz.model import AttentionTrace, GateTrace, Trace, even_attention


def assemble_trace(
    capabilities: Capabilities,
    batch: Batch,
    logit: Array,
    attention: Mapping[int, tuple[Array, Array]],
    gates: Sequence[tuple[Array, Array]],
) -> Trace:
    """By sequence: `attention` has weights [behaviours, maps] and the size of those on padding
    [cases, maps]. A sequence with no weights is averaged. `gates` has each site's values and
    logits, [behaviours or cases, width]."""
    weights = [even_attention(history) for history in batch.histories]
    sites: dict[str, AttentionTrace | GateTrace] = {}
    for number, site in enumerate(capabilities.of_type(AttentionSite)):
        if number in attention:
            traced = _attention_trace(site, batch.histories[number], *attention[number])
        else:
            maps = np.repeat(weights[number][:, None], len(site.maps), 1) if site.maps else None
            traced = AttentionTrace(weights[number], maps)
        sites[site.name], weights[number] = traced, traced.weight
    for gate_site, (value, before) in zip(capabilities.gates, gates, strict=True):
        rows, weight = np.arange(len(batch)), np.ones(len(batch), np.float32)
        if (sequence := gate_site.sequence) is not None:
            rows, weight = batch.histories[sequence].batch_index, weights[sequence]
        sites[gate_site.name] = GateTrace(rows, weight, value, before)
    return Trace(logit, sites)


def _attention_trace(
    site: AttentionSite, history: History, weights: Array, on_padding: Array
) -> AttentionTrace:
    on_behaviours = group_sums(np.abs(weights), history.batch_index, len(on_padding))
    share = np.nan_to_num(ratio(on_padding, on_padding + on_behaviours)).mean(1)
    mean, maps = weights.mean(1), None
    if site.maps:  # a history with another number of them shows their mean in each
        maps = (
            weights
            if weights.shape[1] == len(site.maps)
            else mean[:, None].repeat(len(site.maps), 1)
        )
    return AttentionTrace(mean, maps, share)
