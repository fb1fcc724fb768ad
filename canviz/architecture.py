"""The shape of a network, as stored beside its weights."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from canviz.arrays import Array
from canviz.data.schema import Frozen, Schema

ModelKind = Literal["can", "din", "pool"]


class Architecture(Frozen):
    kind: ModelKind
    width: int = Field(default=64, ge=2, le=1024)
    hidden: int = Field(default=128, ge=1, le=4096)
    tower: tuple[PositiveInt, ...] = Field(default=(256, 128), min_length=1, max_length=4)
    field_width: int = Field(default=8, ge=1, le=256)
    embedding_std: float = Field(default=0.3, gt=0)
    positions: bool = True
    heads: int = Field(default=4, ge=1, le=8)
    residual: bool = False
    gate_init: float = Field(default=0.2, gt=0, lt=1)
    temperature: float = Field(default=1.0, gt=0)
    softmax: bool = True
    activation: Literal["relu", "dice"] = "relu"

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        for name, size in (("width", self.width), ("hidden", self.hidden)):
            if self.has_gates and size % self.heads:
                raise ValueError(f"{self.heads} heads do not divide {name} {size}")
        return self

    @property
    def has_gates(self) -> bool:
        return self.kind == "can"

    @property
    def has_attention(self) -> bool:
        return self.kind != "pool"

    @property
    def normalised(self) -> bool:
        """Whether a sequence's weights sum to 1. Only `din` can go without."""
        return self.softmax or self.kind != "din"

    @property
    def dimension_order(self) -> Array:
        """Where each embedding dimension comes from, in the item's fields laid end to end.

        The fields are dealt out evenly among the heads. Otherwise a head could be one field, and
        that layout would pass for something it had learned.
        """
        heads = self.heads if self.has_gates else 1
        return np.argsort(np.arange(self.width) % heads, kind="stable")

    def dimension_fields(self, schema: Schema) -> list[str]:
        layout = schema.item_layout(self.width)
        end_to_end = [name for name, count in layout.items() for _ in range(count)]
        return [end_to_end[source] for source in self.dimension_order]

    @property
    def dimension_heads(self) -> Array:
        return np.arange(self.width) // (self.width // self.heads)

    @property
    def description(self) -> str:
        if self.kind == "can":
            return f"Gated CAN, {self.heads} head{'s' * (self.heads > 1)}"
        if self.kind == "din":
            dice = ", Dice" * (self.activation == "dice")
            return f"DIN, {'with' if self.softmax else 'no'} softmax{dice}"
        return "Mean of the history"
