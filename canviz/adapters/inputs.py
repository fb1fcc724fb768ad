"""What a user's `feed` function is given."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from canviz.adapters.feeder import Feeder
from canviz.arrays import Array
from canviz.data.batch import Batch


class PaddedBatch:
    """A batch's arrays, each made once however many passes read it."""

    def __init__(self, feeder: Feeder, batch: Batch) -> None:
        self.feeder, self.batch = feeder, batch
        self.places = [feeder.places(batch, n) for n in range(len(batch.histories))]
        self.masks = [
            feeder.padded(batch, number, places, np.ones(len(places), bool), False)
            for number, places in enumerate(self.places)
        ]
        self._arrays: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self._arrays:
            self._arrays[name] = self.feeder.array(name, self.batch, self.places)
        return self._arrays[name]

    def packed(self, sequence: int, cells: Array) -> Array:
        """[cases, slots, ...] to [behaviours, ...], with zeros for any that was not fed."""
        places = self.places[sequence]
        values = cells[self.batch.histories[sequence].owner, places]
        values[places < 0] = 0
        return np.asarray(values)


class Inputs(Mapping[str, Any]):
    """A tensor for each column: [rows], or [rows, length] for a list. Text stays an array."""

    def __init__(self, padded: PaddedBatch, rows: Array, like: Tensor) -> None:
        self._padded, self._rows, self._like = padded, rows, like
        self.masks: list[Tensor] = [self._tensor(mask) for mask in padded.masks]
        self.given: dict[str, Any] = {}

    @property
    def mask(self) -> Tensor:
        """[rows, length]: True at the real behaviours of the first history."""
        return self.masks[0].clone()

    @property
    def length(self) -> Tensor:
        return self.masks[0].sum(1)

    def __getitem__(self, name: str) -> Any:
        self.given[name] = self._tensor(self._padded[name])
        return self.given[name]

    def __contains__(self, name: object) -> bool:
        return name in self._padded.feeder.names

    def __iter__(self) -> Iterator[str]:
        return iter(self._padded.feeder.names)

    def __len__(self) -> int:
        return len(self._padded.feeder.names)

    def _tensor(self, values: Array) -> Any:
        if values.dtype == object:
            return values[self._rows]
        tensor = torch.from_numpy(values[self._rows]).to(self._like.device)
        return tensor.to(self._like.dtype) if tensor.is_floating_point() else tensor
