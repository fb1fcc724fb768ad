"""What every unit is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from canviz.model import Intervention
from canviz.nn.gating import Gating


@dataclass(frozen=True)
class Stream:
    """One sequence of every case, end to end and oldest first, without padding."""

    behaviour: Tensor  # [behaviours, width], position included
    owner: Tensor  # [behaviours], ascending
    cases: int
    time: Tensor | None = None  # [behaviours]

    @cached_property
    def length(self) -> Tensor:
        return torch.bincount(self.owner, minlength=self.cases)

    @cached_property
    def slot(self) -> Tensor:
        """Each behaviour's number within its case."""
        first = self.length.cumsum(0) - self.length
        return torch.arange(len(self.owner), device=first.device) - first[self.owner]

    @cached_property
    def longest(self) -> int:
        return max(int(self.length.max()), 1)

    def padded(self, rows: Tensor) -> Tensor:
        """[behaviours, ...] to [cases, longest, ...], with zeros after each history."""
        cells = rows.new_zeros(self.cases * self.longest, *rows.shape[1:])
        return cells.index_copy_(0, self._cell, rows).view(
            self.cases, self.longest, *rows.shape[1:]
        )

    def packed(self, cells: Tensor) -> Tensor:
        return cells.flatten(0, 1).index_select(0, self._cell)

    def spread(self, by_case: Tensor) -> Tensor:
        """[cases, ...] to [behaviours, ...]."""
        return by_case.index_select(0, self.owner)

    def softmax(self, score: Tensor) -> Tensor:
        """Within each case."""
        wide = score.to(torch.promote_types(score.dtype, torch.float32))
        peak = wide.new_zeros(self.cases).scatter_reduce(
            0, self.owner, wide.detach(), "amax", include_self=False
        )
        weight = (wide - self.spread(peak)).exp()
        return (weight / self.spread(self._total(weight))).to(score.dtype)

    def under(self, attention: Tensor, edit: Intervention) -> Tensor:
        if not edit.even_attention:
            return attention
        return self.spread(self._total(attention) / self.length)

    def sum(self, value: Tensor, weight: Tensor | None = None) -> Tensor:
        """[cases, width]"""
        rows = torch.arange(len(self.owner), device=value.device)
        first = self.length.cumsum(0) - self.length
        return nn.functional.embedding_bag(
            rows, value, first, mode="sum", per_sample_weights=weight
        )

    def unless_empty(self, output: Tensor, fallback: Tensor) -> Tensor:
        return torch.where(self.length[:, None] > 0, output, fallback)

    @cached_property
    def _cell(self) -> Tensor:
        return self.owner * self.longest + self.slot

    def _total(self, values: Tensor) -> Tensor:
        return values.new_zeros(self.cases).index_add(0, self.owner, values)


@dataclass(frozen=True)
class Reading:
    """What a unit makes of each behaviour alone. The last leading axis is the behaviour."""

    value: Tensor  # [..., output width]: what it adds, before attention
    score: Tensor  # [...], before any softmax
    gates: Gating | None = None  # [..., width]
    hidden: tuple[Tensor, ...] = ()  # [..., hidden]: of the attention net, then the gate net


@dataclass(frozen=True)
class Read:
    """One sequence, read."""

    output: Tensor  # [cases, output width], before any residual
    attention: Tensor  # [behaviours]
    reading: Reading | None = None
    maps: Tensor | None = None  # [behaviours, attention maps]
    loss: Tensor | None = None  # of the unit's own, in training


class Unit(nn.Module, ABC):
    feature_width: int

    @abstractmethod
    def forward(self, candidate: Tensor, stream: Stream, age: Tensor, edit: Intervention) -> Read:
        """`age` [cases] is a bucket of how stale the features are."""

    def place(self, items: Tensor, position: Tensor) -> Tensor:
        """Item vectors to behaviour vectors."""
        return items

    def features(self, candidate: Tensor, output: Tensor) -> list[Tensor]:
        """What the tower reads of the output."""
        return [output, candidate * output]


class SeparableUnit(Unit):
    """Reads each behaviour alone, so one reading serves every subset of a history."""

    @abstractmethod
    def read_across(self, candidate: Tensor, behaviour: Tensor, age: Tensor) -> Reading:
        """Candidates [cases, width] against histories [cases or 1, behaviours, width]."""

    @abstractmethod
    def pool_subsets(self, reading: Reading, keep: Tensor) -> Tensor:
        """[..., subsets, output width], where `keep` [..., subsets, behaviours] stay."""

    def against(self, behaviour: Tensor, age: Tensor) -> Callable[[Tensor], Reading]:
        """Do the user's side of the work once, for one history [behaviours, width]."""
        return lambda candidates: self.read_across(candidates, behaviour[None], age)
