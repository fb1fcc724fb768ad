"""Integrated Gradients on a case's embeddings."""

import torch
from torch import Tensor

from canviz.data.batch import BEHAVIOURS_PER_PASS, Batch
from canviz.model import Attributions
from canviz.nn.jagged import Jagged
from canviz.nn.ranker import Context, Embedded, Ranker

STEPS = 128


def integrated_gradients(ranker: Ranker, case: Batch) -> Attributions:
    """The `ranker`'s logit for one `case`, shared out among its fields and behaviours."""
    # Late, as Captum imports matplotlib. Its layer methods would hook the shared module.
    from captum.attr import IntegratedGradients

    embedded = ranker.embed(case)
    context, lengths = embedded.context, [len(history) for history in case.histories]
    history = torch.cat([jagged.vectors for jagged in embedded.histories])
    pieces = [context.static[0], context.candidate[0], history.flatten()]
    point = torch.cat(pieces)[None]

    def parts(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        static, candidate, rest = torch.split(points, [len(piece) for piece in pieces], 1)
        return static, candidate, rest.reshape(len(points), *history.shape)

    def logits(points: Tensor) -> Tensor:
        (static, candidate, behaviours), copies = parts(points), len(points)
        histories = [
            Jagged(
                part.flatten(0, 1),
                torch.arange(copies).repeat_interleave(part.shape[1]),
                copies,
                jagged.time.repeat(copies),
            )
            for part, jagged in zip(behaviours.split(lengths, 1), embedded.histories, strict=True)
        ]
        along = Context(static, candidate, context.age.expand(copies))
        return ranker.run(Embedded(along, histories))

    found, error = IntegratedGradients(logits).attribute(
        point.requires_grad_(),
        n_steps=STEPS,
        internal_batch_size=max(BEHAVIOURS_PER_PASS // max(sum(lengths), 1), 1),
        return_convergence_delta=True,
    )
    static, candidate, behaviours = (part[0] for part in parts(found.detach()))
    fields = ranker.embeddings.field_sums(static, candidate)
    baseline = float(logits(torch.zeros_like(point)))
    return Attributions(fields, behaviours.numpy(), baseline, float(error))
