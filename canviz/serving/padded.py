"""A ranker on padded tensors of codes: the form that is exported."""

from dataclasses import dataclass
from itertools import cycle
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from canviz.arrays import Array
from canviz.data.batch import Batch, History
from canviz.data.schema import MAX_TAGS, PADDING, Field, Schema
from canviz.nn.gating import age_bucket
from canviz.nn.options import GateOptions
from canviz.nn.parts import PaddedEncoder
from canviz.nn.ranker import Context, Ranker

AGE = "age"


@dataclass(frozen=True)
class Input:
    """One input of the exported file."""

    name: str
    field: Field | None = None  # None for positions and the age
    sequence: int | None = None

    @property
    def axes(self) -> list[str | int]:
        """Its shape, with a name for each axis that may vary."""
        length = [] if self.sequence is None else [f"length{self.sequence}"]
        return ["batch", *length, *([MAX_TAGS] if self.field and self.field.kind == "tags" else [])]

    @property
    def dtype(self) -> str:
        """Numbers are floats, and codes integers."""
        number = self.name == AGE or (self.field and self.field.kind == "number")
        return "float32" if number else "int64"


def model_inputs(ranker: Ranker, schema: Schema) -> list[Input]:
    """What the exported `ranker` takes, in order."""
    read = ranker.embeddings.history_fields
    inputs = [Input(f"field/{field.name}", field) for field in schema.fields]
    for number, encoder in enumerate(ranker.encoders):
        inputs += [
            Input(f"history{number}/{f.name}", f, number) for f in schema.fields if f.name in read
        ]
        if encoder.positions is not None:
            inputs.append(Input(f"position{number}", None, number))
    if isinstance(ranker.options, GateOptions) and ranker.options.feature_age:
        inputs.append(Input(AGE))
    return inputs


def padded_arrays(inputs: list[Input], batch: Batch) -> dict[str, Array]:
    """The value of each of `inputs` for `batch`, by name."""
    arrays = {}
    for spec in inputs:
        history = None if spec.sequence is None else batch.histories[spec.sequence]
        if spec.field is None:
            values = np.zeros(len(batch)) + batch.age if history is None else history.position
        elif spec.field.side == "item":
            values = batch.items[spec.field.name][
                batch.candidate if history is None else history.item
            ]
        else:
            values = batch.fields[spec.field.name]
        values = values if history is None else _padded(values, history, len(batch))
        arrays[spec.name] = np.ascontiguousarray(values, spec.dtype)
    return arrays


def _padded(values: Array, history: History, cases: int) -> Array:
    slot = np.arange(len(history)) - np.searchsorted(history.batch_index, history.batch_index)
    cells = np.full((cases, slot.max(initial=1) + 1, *values.shape[1:]), PADDING, values.dtype)
    cells[history.batch_index, slot] = values
    return cells


class PaddedRanker(nn.Module):
    """Takes `inputs` in order. Gives the logit, and the sigmoid of the logit plus `shift`."""

    def __init__(self, ranker: Ranker, inputs: list[Input], shift: float) -> None:
        super().__init__()
        self.ranker, self.names = ranker, [spec.name for spec in inputs]
        self.shift = shift

    def forward(self, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        ranker, given = self.ranker, dict(zip(self.names, tensors, strict=True))
        embeddings, rows = ranker.embeddings, tensors[0].shape[0]
        candidate = embeddings.item_vectors(lambda name: given[f"field/{name}"])
        static = embeddings.static_vectors(lambda name: given[f"field/{name}"], rows)
        age = age_bucket(given[AGE]) if AGE in given else torch.zeros(1, dtype=torch.long)
        histories = [self._history(number, given) for number in range(len(ranker.encoders))]
        pooled = [
            encoder.padded(candidate, *history, age)
            for encoder, history in zip(
                cast(list[PaddedEncoder], ranker.sequences), cycle(histories)
            )
        ]
        logit = ranker.decide(Context(static, candidate, age), pooled)
        return logit, (logit + self.shift).sigmoid()

    def _history(self, number: int, given: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        embeddings = self.ranker.embeddings
        items = embeddings.item_vectors(lambda name: given[f"history{number}/{name}"], False)
        if (position := given.get(f"position{number}")) is not None:
            items = self.ranker.encoders[number].place(items, position)
        return items, given[f"history{number}/item"] != PADDING
