"""Where the rows and the behaviours lie in a tensor that someone else's `forward` made."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

Basis = Literal["slot", "slot reversed", "rank", "rank from the end", "end reversed"]
BASES: tuple[Basis, ...] = ("slot", "slot reversed", "rank", "rank from the end", "end reversed")


@dataclass(frozen=True)
class RowAxis:
    """The axis of the rows, which may have heads or tokens folded into it."""

    axis: int
    fold: int  # entries to a row
    rows_outer: bool  # else it runs through all the rows for each such entry

    def unfold(self, tensor: Tensor, rows: int) -> Tensor:
        """The `tensor` with one more axis: its `rows` first, and the fold in their place."""
        sizes = (rows, -1) if self.rows_outer else (-1, rows)
        return torch.unflatten(tensor, self.axis, sizes).movedim(self._place, 0)

    def refold(self, unfolded: Tensor) -> Tensor:
        """The reverse of `unfold`."""
        return unfolded.movedim(0, self._place).flatten(self.axis, self.axis + 1)

    def present(self, tensor: Tensor, filled: Tensor) -> Tensor:
        """[rows]: which the `tensor` holds. A model may pass over those that are not `filled`."""
        size = tensor.shape[self.axis]
        only_filled = size != len(filled) * self.fold and size == int(filled.sum()) * self.fold
        return filled if only_filled else torch.ones_like(filled)

    @property
    def _place(self) -> int:
        return self.axis + (not self.rows_outer)


@dataclass(frozen=True)
class Tokens:
    """Which entry of an axis each behaviour of one history has."""

    sequence: int
    axis: int  # of the unfolded tensor
    basis: Basis  # what the model lays them out by
    offset: int
    size: int  # of the axis, when this was measured
    pads_left: bool

    def index(self, mask: Tensor, size: int) -> Tensor:
        """[rows, slots], for an axis that is now of this `size`. It is -1 where there is none."""
        # A model that cuts a batch to its longest history cuts on the side of the padding.
        cut_left = self.basis == "rank from the end" or self.basis == (
            "slot" if self.pads_left else "slot reversed"
        )
        index = count(self.basis, mask) + self.offset + (size - self.size) * cut_left
        has_one = mask | self.basis.startswith("slot")
        return torch.where(has_one & (index >= 0) & (index < size), index, -1)


def count(basis: Basis, mask: Tensor) -> Tensor:
    """[rows, slots]: each behaviour's number by that `basis`."""
    slot = torch.arange(mask.shape[1], device=mask.device).expand_as(mask)
    rank = mask.cumsum(1) - 1
    from_end = rank - mask.sum(1, keepdim=True)
    return dict(zip(BASES, (slot, -slot, rank, from_end, -from_end), strict=True))[basis]


def take(values: Tensor, index: Tensor, axis: int) -> Tensor:
    """Each row's entries `index` [rows, entries] along `axis`, with zeros where that is -1."""
    shape = [len(index)] + [1] * (values.ndim - 1)
    shape[axis] = -1
    index = index.reshape(shape)
    return torch.where(index >= 0, values.take_along_dim(index.clamp(min=0), axis), 0)


def marks(index: Tensor, size: int) -> Tensor:
    """[rows, size]: True at each row's entries `index`."""
    flags = torch.zeros(len(index), size + 1, dtype=torch.bool, device=index.device)
    return flags.scatter(1, index + 1, True)[:, 1:]
