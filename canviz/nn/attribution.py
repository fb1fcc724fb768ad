"""Integrated Gradients on a case's embeddings."""

import torch
from torch import Tensor

from canviz.data.batch import Batch
from canviz.model import Attributions
from canviz.nn.ranker import Embedded, Ranker

STEPS = 128
BEHAVIOURS_PER_PASS = 12_000


def integrated_gradients(ranker: Ranker, case: Batch) -> Attributions:
    # Late, as Captum imports matplotlib. Its layer methods are avoided: they hook the shared
    # module.
    from captum.attr import IntegratedGradients

    embedded = ranker.embed(case)
    lengths = [len(owner) for owner in embedded.owners]
    sizes = [embedded.static.shape[1], embedded.candidate.shape[1]]
    point = torch.cat(
        [embedded.static[0], embedded.candidate[0], torch.cat(embedded.behaviours).flatten()]
    )[None]

    def parts(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        static, candidate, rest = torch.split(points, [*sizes, points.shape[1] - sum(sizes)], 1)
        return static, candidate, rest.reshape(len(points), sum(lengths), sizes[1])

    def logits(points: Tensor) -> Tensor:
        static, candidate, behaviours = parts(points)
        sequences = [part.flatten(0, 1) for part in torch.split(behaviours, lengths, 1)]
        owners = [torch.arange(len(points)).repeat_interleave(length) for length in lengths]
        return ranker.run(Embedded(static, candidate, sequences, owners)).logit

    found, error = IntegratedGradients(logits).attribute(
        point.requires_grad_(),
        n_steps=STEPS,
        internal_batch_size=max(BEHAVIOURS_PER_PASS // max(sum(lengths), 1), 1),
        return_convergence_delta=True,
    )
    static, candidate, behaviours = (part[0] for part in parts(found.detach()))
    embeddings = ranker.embeddings
    end_to_end = candidate[ranker.architecture.dimension_order.argsort()]
    layout = embeddings.item_layout | embeddings.static_layout
    shares = torch.split(torch.cat([end_to_end, static]), list(layout.values()))
    return Attributions(
        fields={name: float(share.sum()) for name, share in zip(layout, shares, strict=True)},
        dimensions=behaviours.numpy(),
        baseline_logit=float(logits(torch.zeros_like(point))),
        error=float(error),
    )
