"""Freezing gates on behaviours: one pass over the histories, then only the tower runs again."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from canviz.arrays import Array
from canviz.capabilities import AttentionSite
from canviz.data.batch import Batch
from canviz.nn.ranker import Ranker
from canviz.nn.tracer import Tracer
from canviz.progress import Progress, silent

ROWS_PER_PASS = 2_048  # of the tower or an encoder, to stay in the processor's cache


class PooledHistories:
    """Tensors are [cases, gates]. One number of a pooled history reaches the tower's first layer
    through two columns, itself and its product with the candidate, so a change is added there."""

    @torch.inference_mode()
    def __init__(self, ranker: Ranker, batches: Iterable[Batch]) -> None:
        first, self._rest = ranker.tower[0], ranker.tower[1:]
        assert isinstance(first, nn.Linear)
        parts = zip(*(_pool(ranker, batch) for batch in batches), strict=True)
        self._first, self._candidate, self._output, self._ungated, level, self._filled = map(
            torch.cat, parts
        )
        self.mean = (level.double().sum(0) / self._filled.sum(0).clamp(min=1)).numpy()
        gates, width = len(self.mean), ranker.options.width
        columns = first.weight.T[-2 * gates :].reshape(-1, 2, width, first.out_features)
        self._direct, self._by_candidate = (columns[:, n].reshape(gates, -1) for n in (0, 1))

    @torch.inference_mode()
    def logits(self, level: Array) -> Array:
        """As `Freezable.logits`."""
        change = self._change(level)
        moved = change @ self._direct + (change * self._candidate) @ self._by_candidate
        logits: Tensor = self._rest(self._first + moved)
        return logits[:, 0].numpy()

    @torch.inference_mode()
    def each(self, level: Array, progress: Progress = silent) -> Array:
        """As `Freezable.each`."""
        change, logits = self._change(level), []
        for rows in torch.arange(len(change)).split(max(ROWS_PER_PASS // len(level), 1)):
            slope = torch.addcmul(self._direct, self._candidate[rows, :, None], self._by_candidate)
            moved = torch.addcmul(self._first[rows, None], change[rows, :, None], slope)
            logits.append(self._rest(moved)[..., 0])
            progress("Freezing each gate", (int(rows[-1]) + 1) / len(change))
        return torch.cat(logits).numpy()

    def _change(self, level: Array) -> Tensor:
        held = torch.from_numpy(level.astype(np.float32))
        return torch.where(self._filled & ~held.isnan(), self._ungated * held - self._output, 0)


def _pool(ranker: Ranker, batch: Batch) -> tuple[Tensor, ...]:
    embedded, tracer = ranker.embed(batch), Tracer()
    context, pooled, by_sequence = embedded.context, ranker.pool(embedded, tracer), []
    sites = ranker.capabilities.of_type(AttentionSite)
    for site, history, output, gates in zip(
        sites, embedded.histories, pooled, tracer.gatings, strict=False
    ):
        attention = tracer.values[site.name]
        ungated, level = (history.sum(v, attention) for v in (history.vectors, gates.value))
        filled = (history.length[:, None] > 0).expand_as(level)
        by_sequence.append((context.candidate, output, ungated, level, filled))
    first = ranker.tower[0](ranker.tower_input(context, pooled, ranker.cross(context, pooled)))
    return first, *(torch.cat(parts, 1) for parts in zip(*by_sequence, strict=True))
