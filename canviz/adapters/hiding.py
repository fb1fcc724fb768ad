"""Choosing how to hide a behaviour from a user's module, so that nothing else changes with it."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from canviz.adapters.inputs import PaddedBatch, Way
from canviz.adapters.lookups import Lookup
from canviz.adapters.pool_search import find_pools
from canviz.adapters.pools import Pool
from canviz.adapters.probe import Probe
from canviz.arrays import Array
from canviz.errors import InputError

_CLOSED_UP = "closes up the history around a hidden behaviour"
_PADDED = "puts padding in a hidden behaviour's place"
_MORE_PADDING = (
    "reads its padding and has no way to leave a behaviour out, so each effect is of that "
    "behaviour against one more entry of padding"
)
_AGAINST_PADDING = (
    "has no way to leave a behaviour out, so each effect is of that behaviour against padding in "
    "its place"
)
_STILL_COUNTED = (
    "leaves a hidden behaviour out where it pools, and may still count it elsewhere, as in the "
    "history's length"
)


@dataclass(frozen=True)
class Hiding:
    """How the behaviours of one history are hidden."""

    way: Way
    note: str = ""  # what a reader of the effects should know, in words that follow a model's name
    pools: tuple[Pool, ...] = ()
    held: tuple[Lookup, ...] = ()


def told_hiding(way: Way) -> Hiding:
    """The way that the user asked for with `hiding=`."""
    return Hiding(way, _CLOSED_UP if way == "compact" else _PADDED)


def measure_hiding(probe: Probe) -> Hiding:
    """The simplest way that takes a behaviour out of the probe's history, and moves no other.

    Raises InputError if every way would move the others.
    """
    if not len(probe.rows) or not probe.columns:
        return Hiding("compact")
    ignores_order = probe.alike(probe.output(probe.whole), probe.output(probe.reordered()))
    pools = find_pools(probe, probe.columns)
    if (
        pools
        and ignores_order
        and not _reads_padding(probe, pools)
        and not _pools_positions(probe, pools)
    ):
        return Hiding("compact")
    of_items = [name for name in probe.columns if probe.feeder.follows_item(name)]
    if pools is None and of_items != probe.columns:
        # The time since the newest behaviour, or a gap between two, is no one behaviour's.
        pools = find_pools(probe, of_items)
        if pools and ignores_order and not _as_if_absent(probe, pools):
            pools = None
    if pools is None:
        return _closing_up(probe, "") if ignores_order else _without_pools(probe)
    # With the history gone, a mean or a softmax has nothing to work on, and a model may have a
    # branch for that. Only a plain sum that takes padding in must not be given more of it.
    only_sums = all(pool.kind == "sum" for pool in pools)
    way: Way = "inside always" if only_sums and _reads_padding(probe, pools) else "inside"
    return Hiding(way, "" if _as_if_absent(probe, pools) else _STILL_COUNTED, tuple(pools))


def _as_if_absent(probe: Probe, pools: Sequence[Pool]) -> bool:
    """Whether leaving a behaviour out of the pools is the same as never feeding it.

    That can be seen only where the others stay put: positions count from one end or by the slot.
    """
    removals: list[tuple[Array, Way]] = [
        (probe.oldest, "compact"),
        (probe.newest, "compact"),
        (probe.some(), "blank"),
    ]
    for marks, way in removals:
        without = probe.hiding(marks, way)
        inside = probe.output(probe.whole, pools, marks)
        with suppress(InputError):  # a model may not run with a gap, or with its padding left out
            if probe.alike(inside, probe.output(without)):
                return True
            # A model that reads its padding has one more entry of it, unless that is left out too.
            inside = probe.output(probe.whole, pools, marks | ~probe.real)
            if probe.alike(inside, probe.output(without, pools, ~without.masks[probe.sequence])):
                return True
    return False


def _reads_padding(probe: Probe, pools: Sequence[Pool]) -> bool:
    closed = probe.hiding(probe.some(), "compact")
    try:
        masked = probe.output(closed, pools, ~closed.masks[probe.sequence])
    except InputError:
        return True
    return not probe.alike(masked, probe.output(closed))


def _pools_positions(probe: Probe, pools: Sequence[Pool]) -> bool:
    """Positions that are added and then summed give one total in any order, but not once closed
    up. They show in what is pooled."""
    whole, reordered = (
        probe.calls(rows, (), probe.real & False) for rows in (probe.whole, probe.reordered())
    )
    for pool in pools:
        one, other = (
            calls[pool.place].operands[pool.operand].flatten().float().sort().values
            for calls in (whole, reordered)
        )
        if not torch.allclose(one, other, rtol=1e-3, atol=1e-5, equal_nan=True):
            return True
    return False


def _closing_up(probe: Probe, note: str) -> Hiding:
    closed = probe.hiding(probe.some(), "compact")
    masked = probe.passes_over(closed, ~closed.masks[probe.sequence])
    return Hiding("compact", note if masked else _MORE_PADDING)


def _without_pools(probe: Probe) -> Hiding:
    """For a model that reads the order of its history, and can only be fed other rows."""
    marks = probe.some()
    steps, reordered = (_stepped_through(probe, rows) for rows in (probe.whole, probe.reordered()))
    has_positions = not (steps is None or reordered is None or probe.alike(steps, reordered))
    if probe.is_recurrent() and not has_positions:
        return _closing_up(probe, _CLOSED_UP)
    gapped = probe.hiding(marks, "blank")
    held = probe.shifting_lookups(marks)
    if not held and probe.alike(probe.output(gapped), probe.output(probe.hiding(marks, "compact"))):
        raise InputError(
            "The model numbers its behaviours afresh when one is hidden, where canviz cannot "
            "reach, so an effect would be that of moving the others. Give it their positions as "
            'a list beside the history, or pass hiding="compact" to accept the move.'
        )
    return Hiding("blank", "" if probe.passes_over(gapped, marks) else _AGAINST_PADDING, held=held)


def _stepped_through(probe: Probe, padded: PaddedBatch) -> Tensor | None:
    """The vectors that a hand-written loop takes in turn, sorted so that their order is lost."""
    real, taken = probe.runner.tensor(probe.real), Counter[int]()
    for call in probe.calls(padded, (), probe.real & False).values():
        vectors = call.operands[0]
        if call.kind != "pick" or vectors.ndim != 3 or not vectors.is_floating_point():
            continue
        taken[id(vectors)] += sum(result.ndim == 2 for result in call.results)
        if taken[id(vectors)] >= min(int(real.sum(1).max()), 3):
            for steps in (vectors, vectors.transpose(0, 1)):
                if steps.shape[:2] == real.shape:
                    return torch.where(real[..., None], steps, 0).sort(1).values
    return None
