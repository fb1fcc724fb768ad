"""Many subsets of one history, and many candidates, from one reading of it."""

from contextlib import closing
from itertools import cycle
from typing import cast

import torch
from torch import Tensor

from canviz.arrays import Array
from canviz.data.batch import Batch
from canviz.nn.freezing import ROWS_PER_PASS
from canviz.nn.parts import SeparableEncoder
from canviz.nn.ranker import Context, Embedded, Ranker
from canviz.nn.workers import in_parallel
from canviz.progress import Progress

CANDIDATES_PER_PASS = 120


def rescore(ranker: Ranker, case: Batch, keep: Array) -> Tensor:
    """The logits [subsets] of one `case`, with the behaviours in each row of `keep`."""
    embedded = ranker.embed(case)
    context, inputs = embedded.context, _inputs(ranker, embedded, keep)
    tokens = [
        encoder.per_token(context.candidate, behaviours[None], context.age)
        for encoder, behaviours, _ in inputs
    ]
    logits = []
    for first in range(0, len(keep), ROWS_PER_PASS):
        pooled = [
            encoder.pool_subsets(its_tokens, mask[first : first + ROWS_PER_PASS])[0]
            for (encoder, _, mask), its_tokens in zip(inputs, tokens, strict=True)
        ]
        logits.append(ranker.decide(context, pooled))
    return torch.cat(logits)


def score_candidates(
    ranker: Ranker, case: Batch, candidates: Array, keep: Array, progress: Progress
) -> Tensor:
    """The logits [subsets, candidates] of one `case`, with each row of `keep` and each item."""
    embedded, embeddings = ranker.embed(case), ranker.embeddings
    age, inputs = embedded.context.age, _inputs(ranker, embedded, keep)
    prepared = [encoder.against(behaviours, age) for encoder, behaviours, _ in inputs]
    vectors = embeddings.items(case.items, candidates)
    static = embeddings.static(case.fields, case.items, candidates)

    def score(first: int) -> Tensor:
        rows, pooled = slice(first, first + CANDIDATES_PER_PASS), []
        for (encoder, behaviours, mask), per_token in zip(inputs, prepared, strict=True):
            # Any larger, and the allocator hands each part's memory back and faults it in again.
            parts = vectors[rows].split(max(ROWS_PER_PASS // max(len(behaviours), 1), 8))
            each = [encoder.pool_subsets(per_token(p), mask).expand(len(p), -1, -1) for p in parts]
            pooled.append(torch.cat(each))
        return ranker.decide(Context(static[rows], vectors[rows], age).for_subsets(), pooled)

    logits, starts = [], range(0, len(candidates), CANDIDATES_PER_PASS)
    with closing(in_parallel(score, starts)) as blocks:
        for block in blocks:
            logits.append(block)
            progress("Ranking items", len(logits) / len(starts))
    return torch.cat(logits).T


def _inputs(
    ranker: Ranker, embedded: Embedded, keep: Array
) -> list[tuple[SeparableEncoder, Tensor, Tensor]]:
    """Each encoder, with its sequence's behaviours and its columns of `keep`."""
    vectors = [history.vectors for history in embedded.histories]
    masks = torch.from_numpy(keep).split(list(map(len, vectors)), 1)
    encoders = cast(list[SeparableEncoder], ranker.sequences)
    return list(zip(encoders, cycle(vectors), cycle(masks)))
