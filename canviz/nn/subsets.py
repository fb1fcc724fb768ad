"""Many subsets of one history, and many candidates, from one reading of it."""

from typing import cast

import torch
from torch import Tensor

from canviz.arrays import Array
from canviz.data.batch import Batch
from canviz.nn.freezing import ROWS_PER_PASS
from canviz.nn.ranker import Context, Embedded, Ranker
from canviz.nn.units.base import SeparableUnit
from canviz.progress import Progress

CANDIDATES_PER_PASS = 256


def rescore(ranker: Ranker, case: Batch, keep: Array) -> Tensor:
    """[subsets]"""
    embedded = ranker.embed(case)
    context, readers = embedded.context, _readers(ranker, embedded, keep)
    readings = [
        unit.read_across(context.candidate, behaviour[None], context.age)
        for unit, behaviour, _ in readers
    ]
    logits = []
    for first in range(0, len(keep), ROWS_PER_PASS):
        outputs = [
            unit.pool_subsets(reading, mask[first : first + ROWS_PER_PASS])[0]
            for (unit, _, mask), reading in zip(readers, readings, strict=True)
        ]
        logits.append(ranker.decide(context, outputs))
    return torch.cat(logits)


def score_candidates(
    ranker: Ranker, case: Batch, candidates: Array, keep: Array, progress: Progress
) -> Tensor:
    """[subsets, candidates]"""
    embedded, embeddings = ranker.embed(case), ranker.embeddings
    age, readers = embedded.context.age, _readers(ranker, embedded, keep)
    reads = [unit.against(behaviour, age) for unit, behaviour, _ in readers]
    vectors = embeddings.items(case.items, candidates)
    static = embeddings.static(case.fields, case.items, candidates)
    logits = []
    for first in range(0, len(candidates), CANDIDATES_PER_PASS):
        rows = slice(first, first + CANDIDATES_PER_PASS)
        outputs = []
        for (unit, behaviour, mask), read in zip(readers, reads, strict=True):
            # Any larger, and the allocator hands each part's memory back and faults it in again.
            parts = vectors[rows].split(max(ROWS_PER_PASS // max(len(behaviour), 1), 8))
            pooled = (unit.pool_subsets(read(p), mask).expand(len(p), -1, -1) for p in parts)
            outputs.append(torch.cat(list(pooled)))
        logits.append(
            ranker.decide(Context(static[rows], vectors[rows], age).for_subsets(), outputs)
        )
        progress("Ranking items", min(rows.stop / len(candidates), 1))
    return torch.cat(logits).T


def _readers(
    ranker: Ranker, embedded: Embedded, keep: Array
) -> list[tuple[SeparableUnit, Tensor, Tensor]]:
    """Each reader, with its sequence's behaviours and its columns of `keep`."""
    streams = embedded.streams
    masks = torch.from_numpy(keep).split([len(stream.owner) for stream in streams], 1)
    return [
        (cast(SeparableUnit, reader), streams[n % len(streams)].behaviour, masks[n % len(streams)])
        for n, reader in enumerate(ranker.readers)
    ]
