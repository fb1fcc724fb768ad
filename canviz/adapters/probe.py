"""Experiments on a user's module: a few rows, with one thing changed in one history."""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from canviz.adapters.feeder import Feeder
from canviz.adapters.inputs import PaddedBatch, Way
from canviz.adapters.lookups import Lookup
from canviz.adapters.places import Place, tensors_in
from canviz.adapters.pools import Call, Pool, Pooling
from canviz.adapters.runner import CELLS_PER_PASS, Runner, Wiring
from canviz.arrays import Array

PROBE_ROWS = 37  # not a likely length of history, so the two axes cannot be mistaken


def probe_rows(feeder: Feeder) -> Array:
    """From short histories to the longest. If it can be, every history has two or more entries."""
    lengths = feeder.data.cases.stop - feeder.data.cases.start
    choices = (lengths > 1).all(1), (lengths > 0).all(1), lengths.any(1)
    usual = next((rows for rows in choices if rows.sum() >= 3), np.ones(len(lengths), bool))
    rows = np.flatnonzero(usual)[np.argsort(lengths.sum(1)[usual], kind="stable")]
    fitting = CELLS_PER_PASS // sum(slots.count for slots in feeder.slots)
    count = next((prime for prime in (PROBE_ROWS, 13) if prime <= fitting), 7)
    return np.asarray(rows[np.linspace(0, len(rows) - 1, count).astype(int)])


class Probe:
    """Some `rows`, or else those with two or more behaviours in the history `sequence`."""

    def __init__(
        self,
        runner: Runner,
        wiring: Wiring,
        feeder: Feeder,
        sequence: int,
        rows: Array | None = None,
    ) -> None:
        self.runner, self.feeder, self.sequence = runner, feeder, sequence
        self._wiring, self.random = wiring, np.random.default_rng(0)
        if rows is None:
            length = (feeder.data.cases.stop - feeder.data.cases.start)[:, sequence]
            rows = np.argsort(length, kind="stable")[np.count_nonzero(length < 2) :]
            count = np.clip(CELLS_PER_PASS // sum(s.count for s in feeder.slots), 5, PROBE_ROWS)
            rows = rows[np.linspace(0, len(rows) - 1, count).astype(int)] if len(rows) else rows
        self.rows = rows

    @cached_property
    def whole(self) -> PaddedBatch:
        """The probe's rows, with nothing hidden."""
        return PaddedBatch(self.feeder, self.feeder.data.batch(self.rows))

    @cached_property
    def real(self) -> Array:
        """[rows, slots]"""
        return self.whole.masks[self.sequence]

    @cached_property
    def newest(self) -> Array:
        """[rows, slots]: True at each row's newest behaviour."""
        return self._cells(self.whole.batch.histories[self.sequence].back == 0)

    @cached_property
    def oldest(self) -> Array:
        """[rows, slots]: True at each row's oldest behaviour."""
        history = self.whole.batch.histories[self.sequence]
        return self._cells(history.back == self.real.sum(1)[history.batch_index] - 1)

    @property
    def columns(self) -> list[str]:
        """Those that the model reads, with an entry for each behaviour."""
        return self.feeder.read_columns(self.sequence)

    def one_a_row(self) -> Array:
        """[rows, slots]: a behaviour of each row, which is the newest or the oldest in some."""
        length, history = self.real.sum(1), self.whole.batch.histories[self.sequence]
        back = self.random.integers(length.clip(1))
        back[::4], back[2::8] = 0, length[2::8] - 1
        return self._cells(history.back == back[history.batch_index])

    def some(self) -> Array:
        """[rows, slots]: about half of the behaviours, and never all of a row's."""
        return np.asarray(
            self.real & ~self.one_a_row() & (self.random.random(self.real.shape) < 0.6)
        )

    def hiding(self, marks: Array, way: Way) -> PaddedBatch:
        """The rows, with the marked behaviours hidden that way."""
        batch, number = self.whole.batch, self.sequence
        kept = np.ones(len(batch.behaviours), bool)
        kept[batch.sequence == number] = ~self.whole.packed(number, marks)
        return PaddedBatch(self.feeder, batch, kept, [way] * len(batch.histories))

    def replaced(self, marks: Array, columns: Collection[str]) -> PaddedBatch:
        """The rows, with other behaviours' values in the marked cells of these columns."""
        donors = self.random.integers(self.real.sum(), size=marks.sum())
        arrays = {name: self.whole[name].copy() for name in columns}
        for cells in arrays.values():
            cells[marks] = cells[self.real][donors]
        return self.whole.with_arrays(arrays)

    def reordered(self) -> PaddedBatch:
        """The rows, with each history's behaviours in another order."""
        owner = np.nonzero(self.real)[0]
        order = np.lexsort((self.random.random(len(owner)), owner))
        arrays = {name: self.whole[name].copy() for name in self.columns}
        for cells in arrays.values():
            cells[self.real] = cells[self.real][order]
        return self.whole.with_arrays(arrays)

    def output(
        self, padded: PaddedBatch, pools: Sequence[Pool] = (), marks: Array | None = None
    ) -> Tensor:
        """The model's, with the marked behaviours left out of `pools`."""
        if marks is None:
            return self.runner.once(self._wiring, padded)
        return self.runner.once(self._wiring, padded, self._pooling(padded, pools, marks))

    def calls(self, padded: PaddedBatch, pools: Sequence[Pool], marks: Array) -> dict[Place, Call]:
        """The calls of that pass which might pool, in order."""
        pooling = self._pooling(padded, pools, marks, recording=True)
        self.runner.once(self._wiring, padded, pooling)
        return pooling.calls

    def passes_over(self, padded: PaddedBatch, marks: Array) -> bool:
        """Whether the marked cells leave the output as it is, whatever vectors they have."""
        disturbed = self.runner.once(self._wiring, padded, _Disturbed(self.runner.tensor(marks)))
        return self.alike(disturbed, self.output(padded))

    def shifting_lookups(self, marks: Array) -> tuple[Lookup, ...]:
        """Those whose ids change for the other behaviours when the marked cells are padding."""
        whole, gapped = (
            self.runner.lookups(self._wiring, rows)
            for rows in (self.whole, self.hiding(marks, "blank"))
        )
        others = self.runner.tensor(self.real & ~marks)
        return tuple(
            lookup
            for lookup, ids in gapped.items()
            if lookup in whole
            and ids.shape == others.shape
            and (ids != whole[lookup])[others].any()
        )

    def is_recurrent(self) -> bool:
        """Whether the model has a recurrent layer, or a line that runs once for each behaviour."""
        if any(isinstance(part, nn.RNNBase) for part in self.runner.module.modules()):
            return True
        self.runner.once(self._wiring, self.whole, counted := _Counted())
        return max(counted.turns.values(), default=0) >= int(self.real.sum(1).max())

    def alike(self, one: Tensor, other: Tensor) -> bool:
        """Equal, but for the rounding of the model's number type."""
        return self.runner.alike(one, other)

    def _cells(self, chosen: Array) -> Array:
        places = self.whole.places[self.sequence]
        return self.feeder.padded(self.whole.batch, self.sequence, places, chosen, False)

    def _pooling(
        self, padded: PaddedBatch, pools: Sequence[Pool], marks: Array, recording: bool = False
    ) -> Pooling:
        real = [self.runner.tensor(mask) for mask in padded.masks]
        hidden = [torch.zeros_like(mask) for mask in real]
        hidden[self.sequence] = self.runner.tensor(marks)
        newest_first = self.feeder.layout.newest_first
        return Pooling(self.runner.places(), pools, hidden, real, newest_first, recording)


class _Counted(TorchFunctionMode):
    """Counts how often each line of the model computes something."""

    def __init__(self) -> None:
        super().__init__()
        self.turns = Counter[object]()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result, caller = func(*args, **kwargs or {}), sys._getframe(1)
        if any(t.is_floating_point() for t in tensors_in([result])):
            self.turns[func, caller.f_code, caller.f_lasti] += 1
        return result


class _Disturbed(TorchFunctionMode):
    """Changes the marked behaviours' vectors, as they are looked up or stepped through."""

    def __init__(self, marks: Tensor) -> None:
        super().__init__()
        self._marks = marks

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("__getitem__", "select", "unbind"):
            args = _disturbed(self._marks, args[0]), *args[1:]
        result = func(*args, **kwargs or {})
        return _disturbed(self._marks, result) if name == "embedding" else result


def _disturbed(marks: Tensor, vectors: Tensor) -> Tensor:
    if vectors.ndim != 3 or vectors.shape[:2] != marks.shape or vectors.shape[2] == 1:
        return vectors
    noise = torch.arange(1, vectors.shape[2] + 1, device=vectors.device).sin()
    return vectors + (marks[..., None] * noise).to(vectors.dtype)
