"""Experiments that show how a tensor inside a user's module is laid out."""

from collections.abc import Callable, Collection
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from canviz.adapters.axes import BASES, RowAxis, Tokens, count, marks
from canviz.adapters.feeder import Feeder
from canviz.adapters.inputs import FeedBatch, PaddedBatch
from canviz.adapters.places import Place
from canviz.adapters.probe import Probe, probe_rows
from canviz.adapters.runner import Runner, Wiring
from canviz.adapters.watcher import Handlers, Seen
from canviz.errors import InputError

Values = dict[Place, Tensor]
SWAPS = 3
MIN_VOTES = 5
_AMPLITUDES = (1.0, 1e8)  # the second is for weights that have barely left zero


class Lab:
    """A few rows, run as they are and with one thing changed, while the `places` are read."""

    def __init__(
        self, runner: Runner, wiring: Wiring, feeder: Feeder, places: Collection[Place]
    ) -> None:
        self.feeder, self._runner, self._wiring, self._places = feeder, runner, wiring, places
        self.histories = [sequence.name for sequence in feeder.data.schema.sequences]
        self.outputs = wiring.outputs
        self._numbers = probe_rows(feeder)
        self.rows = len(self._numbers)
        self.padded = PaddedBatch(feeder, feeder.data.batch(self._numbers))
        self.masks = [runner.tensor(mask) for mask in self.padded.masks]
        self.values = self._read(self.padded)
        self.sequences = [
            n for n, mask in enumerate(self.masks) if mask.any() and feeder.read_columns(n)
        ]

    def row_axis(self, place: Place) -> RowAxis | None:
        """The one along which the tensor turns when the rows do."""
        value, turned = self.values.get(place), self._turned.get(place)
        if value is None or turned is None or value.shape != turned.shape:
            return None
        rounding = max(100 * self._runner.precision, 1e-3)
        scale = float(value.nan_to_num(0, 0, 0).abs().median())
        for axis, size in enumerate(value.shape):
            for outer in (True, False) if size and size % self.rows == 0 else ():
                found = RowAxis(axis, size // self.rows, outer)
                before, after = (found.unfold(tensor, self.rows) for tensor in (value, turned))
                close = torch.isclose(before.roll(1, 0), after, rounding, rounding * scale, True)
                if close.float().mean() > 0.999:
                    return found
        return None

    def unfolded(self, place: Place, rows: RowAxis) -> Tensor:
        """The tensor, with its rows first."""
        return rows.unfold(self.values[place], self.rows)

    def tokens(self, place: Place, rows: RowAxis, sequence: int, axis: int) -> Tokens | None:
        """How the `axis` runs through a history, if a swapped behaviour shows most at its entry."""
        size = self.unfolded(place, rows).shape[axis]
        changes = [self.change(place, rows, values, axis) for _, values in self._swaps[sequence]]
        change, slot = torch.cat(changes), torch.cat([at for at, _ in self._swaps[sequence]])
        voting = (change.amax(1) > 0) & slot.any(1)
        if size < 2 or voting.sum() < MIN_VOTES:
            return None
        mask, best = self.masks[sequence].repeat(SWAPS, 1), {}
        for basis in BASES:
            number = (count(basis, mask) * slot).sum(1)
            offset = int((change.argmax(1) - number)[voting].cpu().mode().values)
            found = Tokens(sequence, axis, basis, offset, size, self._pads_left(sequence))
            index = ((found.index(mask, size) + 1) * slot).sum(1, keepdim=True) - 1
            best[found] = peak_share(change[voting], index[voting])
        # The plainest layout, unless another does clearly better.
        found = next(tokens for tokens, share in best.items() if share >= max(best.values()) - 0.1)
        chance = float(_peaks(change[voting]).float().mean())
        noise = (chance * (1 - chance) / int(voting.sum())) ** 0.5
        return found if best[found] >= 0.5 and best[found] > chance + 4 * noise else None

    def tokens_by_padding(self, weights: Tensor, sequence: int, axis: int) -> Tokens | None:
        """The same for unfolded `weights`, if they are zero at the history's padding."""
        mask, size = self.masks[sequence], weights.shape[axis]
        weighed = (weights.movedim(axis, 1).reshape(self.rows, size, -1).abs() > 1e-30).any(2)
        if size < mask.sum(1).max() or mask.sum(1).unique().numel() < 2:
            return None
        spare = size - mask.shape[1]
        for offset in range(min(spare, 0), max(spare, 0) + 1):
            found = Tokens(sequence, axis, "slot", offset, size, self._pads_left(sequence))
            index = found.index(mask, size)
            real, padding = (marks(torch.where(at, index, -1), size) for at in (mask, ~mask))
            fits = real.sum() == mask.sum() and weighed[real].float().mean() > 0.9
            if fits and padding.any() and not weighed[padding].any():
                return found
        return None

    def change(self, place: Place, rows: RowAxis, other: Values, axis: int) -> Tensor:
        """[rows, entries of `axis`]: how far the tensor is from that in the `other` pass."""
        value = self.unfolded(place, rows)
        if place not in other or other[place].shape != self.values[place].shape:
            return value.new_zeros(self.rows, value.shape[axis])
        gap = (rows.unfold(other[place], self.rows) - value).nan_to_num(0, 0, 0).abs()
        return gap.movedim(axis, 1).reshape(self.rows, value.shape[axis], -1).sum(2)

    def follows_candidate(self, place: Place) -> bool:
        """Whether the tensor changes with the candidate."""
        return not torch.equal(self.values[place], self.other_candidate.get(place, torch.zeros(0)))

    @cached_property
    def other_candidate(self) -> Values:
        """With each row given the next one's candidate."""
        feeder = self.feeder
        names = [name for name in feeder.read_columns() if feeder.column(name).sequence is None]
        turned = {n: np.roll(self.padded[n], 1, 0) for n in names if feeder.follows_item(n)}
        return self._read(self.padded.with_arrays(turned))

    def moved_by_each_column(self, places: Collection[Place]) -> dict[str, Values]:
        """For each column that is read: where these tensors change when it has other values."""
        moved = {}
        for name in self.feeder.read_columns():
            changed = self.padded.with_arrays({name: np.roll(self.padded[name], 1, 0)})
            if (sequence := self.feeder.column(name).sequence) is not None:
                if sequence not in self.sequences:
                    continue
                probe = self._probes[sequence]
                changed = probe.replaced(probe.real, [name])
            moved[name] = {
                place: value != self.values[place]
                for place, value in self._read(changed, places).items()
                if value.shape == self.values[place].shape
            }
        return moved

    def outputs_moved(
        self, disturb: Callable[[FeedBatch, float], Handlers], share: float = 0.0
    ) -> list[str] | None:
        """The outputs that change, in over this `share` of the rows, when `disturb` adds noise of
        some amplitude at a site. None if they change with no noise too: the site cannot be set."""
        try:
            still = self._run(self.padded, lambda inputs: disturb(inputs, 0.0))
            if not all(self._runner.alike(still[name], own) for name, own in self._plain.items()):
                return None
        except InputError:
            return None
        for amplitude in _AMPLITUDES:
            try:
                noisy = self._run(self.padded, lambda inputs: disturb(inputs, amplitude))  # noqa: B023
            except InputError:
                continue
            moved = [
                name for name in self._plain if (still[name] != noisy[name]).float().mean() > share
            ]
            if moved:
                return moved
        return []

    def watch(self, handlers: Callable[[FeedBatch], Handlers]) -> None:
        """Run the rows as they are, with these `handlers`."""
        self._run(self.padded, handlers)

    @cached_property
    def _plain(self) -> dict[str, Tensor]:
        return self._run(self.padded, lambda inputs: ())

    @cached_property
    def _turned(self) -> Values:
        return self._read(
            PaddedBatch(self.feeder, self.feeder.data.batch(np.roll(self._numbers, 1)))
        )

    @cached_property
    def _probes(self) -> dict[int, Probe]:
        given = self._runner, self._wiring, self.feeder
        return {number: Probe(*given, number, self._numbers) for number in self.sequences}

    @cached_property
    def _swaps(self) -> dict[int, list[tuple[Tensor, Values]]]:
        """By history: which behaviour of each row was swapped for another, and what followed."""
        swaps: dict[int, list[tuple[Tensor, Values]]] = {}
        for number, probe in self._probes.items():
            for at in (probe.one_a_row() for _ in range(SWAPS)):
                values = self._read(probe.replaced(at, probe.columns))
                swaps.setdefault(number, []).append((self._runner.tensor(at), values))
        return swaps

    def _pads_left(self, sequence: int) -> bool:
        return self.feeder.slots[sequence].pads_left

    def _run(
        self, padded: PaddedBatch, handlers: Callable[[FeedBatch], Handlers]
    ) -> dict[str, Tensor]:
        outputs = self._runner.outputs(self._wiring, padded, handlers)
        return {name: outputs[name] for name in self._wiring.outputs}

    def _read(self, padded: PaddedBatch, places: Collection[Place] | None = None) -> Values:
        """Empty if the model cannot take these rows."""
        values: Values = {}

        def keep(place: Place, seen: Seen) -> None:
            values[place] = seen.value.detach().to(torch.float32, copy=True)

        wanted = self._places if places is None else places
        try:
            self._run(padded, lambda inputs: [(place, partial(keep, place)) for place in wanted])
        except InputError:
            return {}
        return values


def peak_share(change: Tensor, index: Tensor) -> float:
    """How many rows of `change` [rows, entries] have their peak at their `index` [rows, 1]."""
    return float((_peaks(change) & marks(index, change.shape[1])).any(1).float().mean())


def _peaks(change: Tensor) -> Tensor:
    return change >= 0.9 * change.amax(1, keepdim=True)


def noise_like(tensor: Tensor) -> Tensor:
    """Positive and uneven, and the same every time."""
    steps = torch.arange(tensor.numel(), device=tensor.device).reshape(tensor.shape)
    return (1 + steps.sin() / 2).to(tensor.dtype)


def normalised_axes(weights: Tensor) -> list[int]:
    """Those of unfolded `weights` along which they sum to 1, or to 0 where all are masked."""
    weights = weights.nan_to_num()
    if (weights < -1e-6).any() or not weights.any():
        return []
    totals = {axis: weights.sum(axis) for axis in range(1, weights.ndim) if weights.shape[axis] > 1}
    return [a for a, total in totals.items() if (((total - 1).abs() < 1e-2) | (total < 1e-6)).all()]
