"""Finding, by experiment, the calls at which a user's module pools over a history.

One behaviour of each row is swapped for another. Until a call pools, all that changes lies in that
behaviour's own cells. It is left out of that call, and the search goes on until no trace of the
swap reaches the output.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor

from canviz.adapters.cells import Cells, find_cells
from canviz.adapters.inputs import PaddedBatch
from canviz.adapters.pools import Call, Place, Pool
from canviz.adapters.probe import Probe
from canviz.arrays import Array
from canviz.errors import InputError

MAX_POOLS = 64


def find_pools(probe: Probe, columns: Collection[str]) -> list[Pool] | None:
    """The pools without which what a behaviour holds in `columns` cannot move the output.

    None if the model mixes its behaviours in some way that is not known here.
    """
    try:
        pools, marks = _search(probe, columns), probe.some()
        plain = probe.output(probe.whole)
        undisturbed = probe.alike(probe.output(probe.whole, pools, marks & False), plain)
        own, swapped = (
            probe.output(rows, pools, marks)
            for rows in (probe.whole, probe.replaced(marks, columns))
        )
    except InputError:  # the model does not run like that
        return None
    return pools if pools and undisturbed and probe.alike(own, swapped) else None


def _search(probe: Probe, columns: Collection[str]) -> list[Pool]:
    marks, pools, counts = probe.one_a_row(), list[Pool](), None
    swapped, gapped = probe.replaced(marks, columns), probe.hiding(marks, "blank")
    at_newest = np.asarray((marks & probe.newest).any(1))
    swap = _Swap(probe.sequence, *map(probe.runner.tensor, (marks, probe.real, at_newest)))
    while len(pools) < MAX_POOLS:
        before, after = (probe.calls(rows, pools, marks) for rows in (probe.whole, swapped))
        counts = list(swap.counts(before, after)) if counts is None else counts
        if not (found := swap.first_pool(before, after, pools)):
            break
        if found[0].kind == "sum":
            found = _softmax_before(probe, swapped, marks, pools, before, found[0].place) or found
        pools += found
    # The total of weights that go by position alone is the same after a swap, but not at a gap.
    try:
        around_gap = probe.calls(gapped, pools, marks)
    except InputError:
        around_gap = {}
    normalisers = {place: call for place, call in before.items() if _may_normalise(call)}
    return pools and [*pools, *swap.first_pool(normalisers, around_gap, pools), *(counts or ())]


def _softmax_before(
    probe: Probe,
    swapped: PaddedBatch,
    marks: Array,
    pools: list[Pool],
    calls: dict[Place, Call],
    total: Place,
) -> list[Pool]:
    """A softmax that a swap does not move, as one of positions is, but which weighs that sum."""
    for place in takewhile(total.__ne__, calls):
        call = calls[place]
        if call.kind != "softmax" or call.dim is None or any(p.place == place for p in pools):
            continue
        shape = call.operands[0].shape
        if (shape[0], shape[call.dim]) != marks.shape:
            continue
        pool = Pool(place, "softmax", 0, Cells(call.dim % len(shape), 0), probe.sequence)
        own, other = (
            probe.calls(rows, [*pools, pool], marks)[total] for rows in (probe.whole, swapped)
        )
        if _changed(own.results[0], other.results[0]) is None:
            return [pool]
    return []


@dataclass(frozen=True)
class _Swap:
    sequence: int
    marks: Tensor  # [rows, slots]
    real: Tensor
    at_newest: Tensor  # [rows]: where the swapped behaviour is the newest

    def first_pool(
        self, before: dict[Place, Call], after: dict[Place, Call], known: list[Pool]
    ) -> list[Pool]:
        """The operands of the first call that spreads the swap beyond its own cells."""
        done = {pool.place for pool in known}
        for place, call in before.items():
            if place in done or place not in after or call.kind == "count":
                continue
            changes = map(_changed, call.results, after[place].results)
            spread = [own for own in changes if own is not None and not self._cells(own)]
            if spread and (found := list(self._operands(place, call, after[place], spread[0]))):
                return found
        return []

    def counts(self, before: dict[Place, Call], after: dict[Place, Call]) -> Iterator[Pool]:
        """The divisions by the history's length that make a sum into a mean."""
        length = self.real.sum(1).float()
        for place, call in before.items():
            if call.kind != "count" or place not in after or len(call.operands) != 2:
                continue
            total, divisor = call.operands
            if divisor.numel() != len(length) or (divisor.flatten() - length).abs().max() > 1e-2:
                continue
            is_mask = torch.equal(total.flatten().float(), self.real.flatten().float())
            if is_mask or _changed(total, after[place].operands[0]) is not None:
                yield Pool(place, "count", 1, Cells(0), self.sequence)

    def _operands(self, place: Place, call: Call, other: Call, spread: Tensor) -> Iterator[Pool]:
        for number, changed in enumerate(map(_changed, call.operands, other.operands)):
            layouts = () if changed is None else self._cells(changed)
            if call.kind == "softmax" and call.dim is not None:
                axis = call.dim % call.operands[0].ndim
                layouts = tuple(own for own in layouts if own.axis == axis)
            if len(layouts) != 1 or (call.kind == "attention" and number != 1):  # 1: the keys
                continue
            if call.kind != "pick" or self._reads_newest(layouts[0], spread):
                yield Pool(place, call.kind, number, layouts[0], self.sequence)

    def _reads_newest(self, cells: Cells, changed: Tensor) -> bool:
        if cells.row_axis is None or changed.shape[:1] != self.at_newest.shape:
            return False
        return not changed[~self.at_newest].any()

    def _cells(self, changed: Tensor) -> tuple[Cells, ...]:
        return find_cells(changed, self.marks, self.real)


def _may_normalise(call: Call) -> bool:
    """The sum of a mask is a length, from which positions may be counted, so it is left alone."""
    return call.name == "sum" and bool(((call.operands[0] != 0) & (call.operands[0] != 1)).any())


def _changed(before: Tensor, after: Tensor) -> Tensor | None:
    """Where two passes' numbers differ, if they can be compared and differ anywhere."""
    if before is after or before.shape != after.shape or not before.is_floating_point():
        return None
    if torch.equal(before, after):
        return None
    changed = (before != after) & ~(before.isnan() & after.isnan())
    return changed if changed.any() else None
