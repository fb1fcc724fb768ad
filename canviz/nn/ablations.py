"""What one link between fields, or one co-action term, does to the logit."""

from typing import cast

import torch
from torch import Tensor

from canviz.data.batch import Batch
from canviz.model import UNCHANGED
from canviz.nn.field_attention import GatedMixer, fused
from canviz.nn.field_layers import FieldAttentionLayer, Interacted
from canviz.nn.ranker import Embedded, Ranker
from canviz.nn.units.co_action import ORDERS, CoActionUnit


def pair_effects(ranker: Ranker, batch: Batch) -> Tensor:
    """[cases, attending, attended]. A cut link's weight is zero; the others keep theirs."""
    result, layer = ranker(batch), cast(FieldAttentionLayer, ranker.fields)
    context = result.embedded.context.for_subsets()
    outputs = [output[:, None] for output in result.outputs]
    own = ranker.embeddings.by_field(context.static, context.candidate)
    fields, attention = layer.projection([*own, *outputs]), result.interacted.mixed.attention
    count, effects = attention.shape[-1], []
    for attending in range(count):
        cut = attention[:, None].repeat(1, count, 1, 1)
        cut[:, :, attending].diagonal(dim1=1, dim2=2).zero_()
        update = cast(GatedMixer, layer.mixer).mix(fields, cut, context.age, UNCHANGED).update
        logits = ranker.decide(context, outputs, Interacted(fused(fields, update, layer.products)))
        effects.append(logits[:, attending, None] - logits)  # cutting a field's own link is no cut
    return torch.stack(effects, 1)


def co_action_terms(ranker: Ranker, case: Embedded) -> Tensor:
    """[behaviours of all sequences, fields, ORDERS, numbers]"""
    unit, context = cast(CoActionUnit, ranker.readers[-1]), case.context
    behaviours = torch.cat([stream.behaviour for stream in case.streams])
    value = unit.read_across(context.candidate, behaviours[None], context.age).value[0]
    return value.reshape(len(value), unit.fields, ORDERS, value.shape[1] // unit.fields // ORDERS)


def co_action_effects(ranker: Ranker, case: Batch) -> Tensor:
    """[behaviours, ORDERS]"""
    result, units = ranker(case), len(ranker.units)
    terms = co_action_terms(ranker, result.embedded)
    taken = (terms[:, None] * torch.eye(ORDERS)[:, None, :, None]).flatten(2)
    sequence = torch.from_numpy(case.sequence)[:, None, None]
    sums = [total - taken * (sequence == n) for n, total in enumerate(result.outputs[units:])]
    logits = ranker.decide(result.embedded.context, [*result.outputs[:units], *sums])
    effects: Tensor = result.logit - logits
    return effects
