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

from canviz.adapters.cells import EXTRA_TOKENS, Cells, find_cells
from canviz.adapters.inputs import PaddedBatch
from canviz.adapters.places import Place
from canviz.adapters.pools import Call, Pool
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
        # With all but one hidden, a search for the top few has to take hidden ones too.
        leaks = any(
            _leaks(probe, pools, hidden, columns)
            for hidden in (marks, probe.real & ~probe.one_a_row())
        )
    except InputError:  # the model does not run like that
        return None
    return pools if pools and undisturbed and not leaks else None


def _leaks(probe: Probe, pools: list[Pool], marks: Array, columns: Collection[str]) -> bool:
    plain, swapped = (
        probe.output(rows, pools, marks) for rows in (probe.whole, probe.replaced(marks, columns))
    )
    return not probe.alike(plain, swapped)


def _search(probe: Probe, columns: Collection[str]) -> list[Pool]:
    marks, pools, counts = probe.one_a_row(), list[Pool](), None
    swapped = probe.replaced(marks, columns)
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
    if not pools:
        return []
    totals = _totals_of_weights(probe, before, pools)
    return [*pools, *totals, *(counts or ())]


def _totals_of_weights(probe: Probe, calls: dict[Place, Call], known: list[Pool]) -> Iterator[Pool]:
    """The sums of weights that go by position or time alone, which a swap does not move."""
    done = {pool.place for pool in known}
    closed = probe.hiding(probe.some(), "compact")
    shorter, padding = probe.calls(closed, (), probe.real & False), ~closed.masks[probe.sequence]
    for place, call in calls.items():
        if call.name != "sum" or place in done or place not in shorter:
            continue
        weights = shorter[place].operands[0]
        if weights.squeeze().shape != padding.shape or call.results[0].numel() != len(padding):
            continue
        # The sum of a mask is a length, from which positions may be counted, so it is left alone.
        if not weights.is_floating_point() or ((weights == 0) | (weights == 1)).all():
            continue
        # Any vector may be as wide as the history, but only weights are zero at its padding.
        if not weights.squeeze()[probe.runner.tensor(padding)].any():
            axis = weights.shape.index(padding.shape[1], 1)
            yield Pool(place, "sum", 0, Cells(axis, 0), probe.sequence)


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
        plain, other = (
            probe.calls(rows, [*pools, pool], marks)[total] for rows in (probe.whole, swapped)
        )
        if _changed(plain.results[0], other.results[0]) is None:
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
            changes = map(_changed, call.results, after[place].results, strict=False)
            spread = [
                change for change in changes if change is not None and not self._cells(change)
            ]
            if spread and (found := list(self._operands(place, call, after[place], spread[0]))):
                return found
        return []

    def counts(self, before: dict[Place, Call], after: dict[Place, Call]) -> Iterator[Pool]:
        """The divisions by the history's length that make a sum into a mean."""
        length, mask = self.real.sum(1).float(), self.real.flatten().float()
        for place, call in before.items():
            if call.kind != "count" or place not in after:
                continue
            *total, divisor = call.operands
            if divisor.numel() != len(length):
                continue
            is_mask = bool(total) and torch.equal(total[0].flatten().float(), mask)
            if total and not is_mask and _changed(total[0], after[place].operands[0]) is None:
                continue  # positions, as a share of the length
            for power in (1.0, 0.5):
                extra = divisor.flatten().float() ** (1 / power) - length
                if any((extra - tokens).abs().max() < 1e-2 for tokens in range(EXTRA_TOKENS + 1)):
                    yield Pool(place, "count", len(total), Cells(0), self.sequence, power)
                    break

    def _operands(self, place: Place, call: Call, other: Call, spread: Tensor) -> Iterator[Pool]:
        if call.name == "embedding_bag" and call.operands[0].ndim == 2:
            for cells in self._cells(call.operands[0] != other.operands[0])[:1]:
                yield Pool(place, "bag", 0, cells, self.sequence)
            return
        for number, changed in enumerate(
            map(_changed, call.operands, other.operands, strict=False)
        ):
            layouts = () if changed is None else self._cells(changed)
            if call.kind == "softmax" and call.dim is not None:
                axis = call.dim % call.operands[0].ndim
                layouts = tuple(layout for layout in layouts if layout.axis == axis)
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


def _changed(before: Tensor, after: Tensor) -> Tensor | None:
    """Where two passes' numbers differ, if they can be compared and differ anywhere."""
    if before is after or before.shape != after.shape or not before.is_floating_point():
        return None
    if torch.equal(before, after):
        return None
    changed = (before != after) & ~(before.isnan() & after.isnan())
    return changed if changed.any() else None
