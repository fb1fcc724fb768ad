"""What a user's `feed` function is given."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from canviz.adapters.feeder import Feeder
from canviz.arrays import Array
from canviz.data.batch import Batch

Way = Literal["compact", "pad", "blank", "inside", "inside always"]
"""What a model is fed for a hidden behaviour.

compact: nothing, and its neighbours close up.
pad: padding in its place, and a length that counts the rest.
blank: padding in its place, and the length as it was.
inside: the behaviour itself, which is left out where the model pools. If all are hidden, nothing.
inside always: the same, even if all are hidden.
"""


class PaddedBatch:
    """A batch's arrays, each made once however many passes read it.

    Of the behaviours of `whole`, those that are not `kept` are hidden, in each history's way.
    """

    def __init__(
        self, feeder: Feeder, whole: Batch, kept: Array | None = None, ways: Sequence[Way] = ()
    ) -> None:
        self.feeder, self.batch = feeder, whole if kept is None else whole.keep(kept)
        self.places: list[Array] = []  # of the behaviours of `batch`
        self.masks: list[Array] = []  # [cases, slots]: the behaviours that are fed
        self.hidden: list[Array] = []  # [cases, slots]: those of them to leave out inside
        self.lengths: list[Array] = []
        self._fed_places: list[Array] = []
        self._arrays: dict[str, Array] = {}
        fed = []
        for number, history in enumerate(whole.histories):
            if kept is None or ways[number] == "compact":
                source, way = self.batch, "compact"
                keep = feed = np.ones(len(source.histories[number]), bool)
            else:
                source, way = whole, ways[number]
                keep = feed = kept[whole.sequence == number]
            history, places = source.histories[number], feeder.places(source, number)
            any_kept = np.bincount(history.batch_index[keep], minlength=len(whole)) > 0
            if way in ("inside", "inside always"):
                feed = any_kept[history.batch_index] | (way == "inside always")
            counted = any_kept[history.batch_index] if way == "blank" else feed
            fed.append(history if feed.all() else history.keep(feed))
            self.places.append(places[keep])
            self._fed_places.append(places[feed])
            self.masks.append(feeder.padded(source, number, places, feed, False))
            self.hidden.append(feeder.padded(source, number, places, feed & ~keep, False))
            owner = history.batch_index[counted & (places >= 0)]
            self.lengths.append(np.bincount(owner, minlength=len(whole)))
        self._fed = replace(whole, histories=tuple(fed))
        self._whole = None if kept is None else whole

    @cached_property
    def unhidden(self) -> PaddedBatch | None:
        """The same cases with every behaviour, if any is hidden here."""
        return None if self._whole is None else PaddedBatch(self.feeder, self._whole)

    def __getitem__(self, name: str) -> Array:
        if name not in self._arrays:
            self._arrays[name] = self.feeder.array(name, self._fed, self._fed_places, self.lengths)
        return self._arrays[name]

    def with_arrays(self, arrays: Mapping[str, Array]) -> PaddedBatch:
        """A copy in which these columns have other values."""
        changed = copy.copy(self)
        changed._arrays = {**self._arrays, **arrays}
        return changed

    def packed(self, sequence: int, cells: Array) -> Array:
        """[cases, slots, ...] to [behaviours, ...], with zeros for any that was not fed."""
        places = self.places[sequence]
        values = cells[self.batch.histories[sequence].batch_index, places]
        values[places < 0] = 0
        return np.asarray(values)


class WithFullCase(PaddedBatch):
    """A batch, and after its last row a stored case that has behaviours.

    Many models take an empty history, but not a batch in which every history is empty.
    """

    def __init__(self, padded: PaddedBatch) -> None:
        self.feeder, self.batch = padded.feeder, padded.batch
        self._parts = own, full = padded, PaddedBatch(padded.feeder, padded.feeder.full_case)
        self.masks, self.hidden, self.lengths = (
            [np.concatenate(pair) for pair in zip(first, last, strict=True)]
            for first, last in (
                (own.masks, full.masks),
                (own.hidden, full.hidden),
                (own.lengths, full.lengths),
            )
        )

    @cached_property
    def unhidden(self) -> PaddedBatch | None:
        """As its batch's, with the same last row."""
        whole = self._parts[0].unhidden
        return None if whole is None else WithFullCase(whole)

    def __getitem__(self, name: str) -> Array:
        return np.concatenate([part[name] for part in self._parts])


class FeedBatch(Mapping[str, Any]):
    """A tensor for each column: [rows], or [rows, length] for a list. Text stays an array."""

    def __init__(
        self, padded: PaddedBatch, rows: Array, like: Tensor, at_least_one: bool = False
    ) -> None:
        """With `at_least_one`, an empty history's mask and length count one entry of padding."""
        self._padded, self.rows, self._like, self._least = padded, rows, like, int(at_least_one)
        self.masks: list[Tensor] = [self._tensor(mask) for mask in padded.masks]
        self.hidden: list[Tensor] = [self._tensor(marks) for marks in padded.hidden]
        self.newest_first = padded.feeder.layout.newest_first
        self.has_empty_history = not all(mask[rows].any(1).all() for mask in padded.masks)
        self.scales: Mapping[str, Tensor] = {}  # [rows], by which to multiply some columns
        self.given: dict[str, Any] = {}

    @property
    def mask(self) -> Tensor:
        """[rows, length]: True at the real behaviours of the first history."""
        mask = self.masks[0].clone()
        if self._least:
            mask[:, -self._padded.feeder.slots[0].pads_left] |= ~mask.any(1)
        return mask

    @property
    def length(self) -> Tensor:
        """[rows]: the length of the first history."""
        length: Tensor = self._tensor(self._padded.lengths[0].clip(self._least))
        return length

    def __getitem__(self, name: str) -> Any:
        values = self._padded[name]
        if self._least and name in self._padded.feeder.lengths:
            values = values.clip(1)
        self.given[name] = tensor = self._tensor(values)
        if name in self.scales:
            return tensor * self.scales[name].to(tensor).reshape(-1, *[1] * (tensor.ndim - 1))
        return tensor

    def __contains__(self, name: object) -> bool:
        return name in self._padded.feeder.names

    def __iter__(self) -> Iterator[str]:
        return iter(self._padded.feeder.names)

    def __len__(self) -> int:
        return len(self._padded.feeder.names)

    def _tensor(self, values: Array) -> Any:
        if values.dtype == object:
            return values[self.rows]
        tensor = torch.from_numpy(values[self.rows]).to(self._like.device)
        return tensor.to(self._like.dtype) if tensor.is_floating_point() else tensor
