"""Where a history's behaviours lie in a tensor that someone else's `forward` made."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, permutations

import torch
from torch import Tensor

EXTRA_TOKENS = 2  # such as the candidate, set before or after the history


@dataclass(frozen=True)
class Cells:
    """The axis of the behaviours, and the axis of the rows unless one axis holds both."""

    axis: int
    row_axis: int | None = None
    offset: int = 0  # tokens that come before the history
    packed: bool = False  # one axis holds the rows end to end, without their padding

    def spread(self, marks: Tensor, real: Tensor, like: Tensor) -> Tensor:
        """`marks` [rows, slots], shaped to broadcast against `like`. `real` is the mask."""
        shape = [1] * like.ndim
        size = shape[self.axis] = like.shape[self.axis]
        if self.row_axis is None:
            return (marks[real] if self.packed else marks).reshape(shape)
        shape[self.row_axis] = like.shape[self.row_axis]
        if shape[self.row_axis] % len(marks):  # the model has passed over its empty histories
            marks = marks[real.any(1)]
        extra = size - marks.shape[1]  # negative where the model has cut off padding
        before = extra if extra < 0 and real[:, size:].any() else self.offset
        marks = torch.nn.functional.pad(marks, (before, extra - before))
        marks = marks.repeat_interleave(shape[self.row_axis] // len(marks), 0)  # rows x heads
        return (marks if self.row_axis < self.axis else marks.T).reshape(shape)


def find_cells(changed: Tensor, marks: Tensor, real: Tensor) -> tuple[Cells, ...]:
    """The layout in which all that `changed` lies at marked behaviours, or () if none is.

    Self-attention needs two: its queries' and its keys'.
    """
    layouts = {
        layout: layout.spread(marks, real, changed) for layout in _layouts(changed.shape, real)
    }
    for layout, marked in layouts.items():
        if not (changed & ~marked).any():
            return (layout,)
    for one, other in combinations(layouts, 2):
        alike = (one.row_axis, one.offset) == (other.row_axis, other.offset)
        if alike and not (changed & ~(layouts[one] | layouts[other])).any():
            return one, other
    return ()


def _layouts(shape: torch.Size, real: Tensor) -> Iterator[Cells]:
    rows, slots = real.shape
    longest = int(real.sum(1).max())
    for row_axis, axis in permutations(range(len(shape)), 2):
        if shape[row_axis] and shape[row_axis] % rows == 0:
            if shape[axis] == longest < slots:
                yield Cells(axis, row_axis)
            elif 0 <= shape[axis] - slots <= EXTRA_TOKENS:
                yield from (Cells(axis, row_axis, n) for n in range(shape[axis] - slots + 1))
    for axis, size in enumerate(shape):
        if size == int(real.sum()):
            yield Cells(axis, packed=True)
        elif size == rows * slots:
            yield Cells(axis)
