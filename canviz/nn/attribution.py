"""Integrated Gradients on a case's embeddings."""

import torch
from torch import Tensor

from canviz.data.batch import Batch
from canviz.model import Attributions
from canviz.nn.ranker import Context, Embedded, Ranker
from canviz.nn.units.base import Stream

STEPS = 128
BEHAVIOURS_PER_PASS = 12_000


def integrated_gradients(ranker: Ranker, case: Batch) -> Attributions:
    # Late, as Captum imports matplotlib. Its layer methods are avoided: they hook the shared
    # module.
    from captum.attr import IntegratedGradients

    embedded, embeddings = ranker.embed(case), ranker.embeddings
    context, lengths = embedded.context, [len(stream.owner) for stream in embedded.streams]
    history = torch.cat([stream.behaviour for stream in embedded.streams])
    pieces = [context.static[0], context.candidate[0], history.flatten()]
    point = torch.cat(pieces)[None]

    def parts(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        static, candidate, rest = torch.split(points, [len(piece) for piece in pieces], 1)
        return static, candidate, rest.reshape(len(points), *history.shape)

    def logits(points: Tensor) -> Tensor:
        (static, candidate, behaviours), copies = parts(points), len(points)
        streams = [
            Stream(
                part.flatten(0, 1),
                torch.arange(copies).repeat_interleave(len(own.owner)),
                copies,
                None if own.time is None else own.time.repeat(copies),
            )
            for part, own in zip(behaviours.split(lengths, 1), embedded.streams, strict=True)
        ]
        along = Context(static, candidate, context.age.expand(copies))
        return ranker.run(Embedded(along, streams)).logit

    found, error = IntegratedGradients(logits).attribute(
        point.requires_grad_(),
        n_steps=STEPS,
        internal_batch_size=max(BEHAVIOURS_PER_PASS // max(sum(lengths), 1), 1),
        return_convergence_delta=True,
    )
    static, candidate, behaviours = (part[0] for part in parts(found.detach()))
    shares = (float(share.sum()) for share in embeddings.by_field(static, candidate))
    fields = dict(zip(embeddings.field_names, shares, strict=True))
    if acting := embeddings.co_action_fields:
        weights = candidate[embeddings.behaviour_width :].chunk(len(acting))
        for name, share in zip(acting, weights, strict=True):
            fields[name] += float(share.sum())
    baseline = float(logits(torch.zeros_like(point)))
    return Attributions(fields, behaviours.numpy(), baseline, float(error))
