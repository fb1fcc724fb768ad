"""Histories of different lengths in one tensor."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Jagged:
    """One sequence of every case, end to end and oldest first, without padding."""

    vectors: Tensor  # [behaviours, width], position included
    batch_index: Tensor  # [behaviours]: the case, ascending
    cases: int
    time: Tensor  # [behaviours], in seconds; NaN where the data has none

    @cached_property
    def length(self) -> Tensor:
        """[cases]: how many behaviours each has."""
        return torch.bincount(self.batch_index, minlength=self.cases)

    @cached_property
    def slot(self) -> Tensor:
        """Each behaviour's number within its case."""
        first = self.length.cumsum(0) - self.length
        return torch.arange(len(self.batch_index), device=first.device) - first[self.batch_index]

    @cached_property
    def longest(self) -> int:
        """The length that `padded` gives, which is at least 1."""
        return max(int(self.length.max()), 1)

    def padded(self, rows: Tensor) -> Tensor:
        """[behaviours, ...] to [cases, longest, ...], with zeros after each history."""
        cells = rows.new_zeros(self.cases * self.longest, *rows.shape[1:])
        return cells.index_copy_(0, self._cell, rows).view(
            self.cases, self.longest, *rows.shape[1:]
        )

    def packed(self, cells: Tensor) -> Tensor:
        """The reverse of `padded`."""
        return cells.flatten(0, 1).index_select(0, self._cell)

    def spread(self, by_case: Tensor) -> Tensor:
        """[cases, ...] to [behaviours, ...]."""
        return by_case.index_select(0, self.batch_index)

    def softmax(self, score: Tensor) -> Tensor:
        """Of `score` [behaviours], within each case."""
        wide = score.to(torch.promote_types(score.dtype, torch.float32))
        peak = wide.new_zeros(self.cases).scatter_reduce(
            0, self.batch_index, wide.detach(), "amax", include_self=False
        )
        weight = (wide - self.spread(peak)).exp()
        return (weight / self.spread(self._total(weight))).to(score.dtype)

    def evened(self, weight: Tensor) -> Tensor:
        """Each `weight` [behaviours, ...] replaced by the mean of its case's."""
        return self.spread(self._total(weight).movedim(0, -1).div(self.length).movedim(-1, 0))

    def sum(self, value: Tensor, weight: Tensor | None = None) -> Tensor:
        """[cases, width]: the sum of each case's rows of `value`, times any `weight`."""
        rows = torch.arange(len(self.batch_index), device=value.device)
        first = self.length.cumsum(0) - self.length
        return nn.functional.embedding_bag(
            rows, value, first, mode="sum", per_sample_weights=weight
        )

    def unless_empty(self, output: Tensor, fallback: Tensor) -> Tensor:
        """`output` [cases, width], with `fallback` for the cases that have no behaviours."""
        return torch.where(self.length[:, None] > 0, output, fallback)

    @cached_property
    def _cell(self) -> Tensor:
        return self.batch_index * self.longest + self.slot

    def _total(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.cases, *values.shape[1:]).index_add(
            0, self.batch_index, values
        )
