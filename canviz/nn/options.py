"""The options that models share. Each model's file adds its own."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from canviz.arrays import Array
from canviz.data.batch import Dataset
from canviz.data.schema import Frozen, Schema
from canviz.errors import InputError

if TYPE_CHECKING:
    from canviz.nn.ranker import Ranker

Hidden = Annotated[int, Field(ge=1, le=4096)]
Heads = Annotated[int, Field(ge=1, le=8)]
PairWidth = Annotated[int, Field(ge=1, le=256)]
_TowerWidth = Annotated[int, Field(ge=1, le=16_384)]


class ModelOptions(Frozen):
    """What every model takes: the sizes of its embeddings and tower, and how it is trained."""

    kind: str
    width: int = Field(default=64, ge=2, le=1024)
    tower: tuple[_TowerWidth, ...] = Field(default=(256, 128), min_length=1, max_length=4)
    field_width: int = Field(default=8, ge=1, le=256)
    embedding_std: float = Field(default=0.3, gt=0)
    activation: Literal["relu", "dice"] = "relu"
    epochs: int | None = Field(default=None, ge=1, le=10_000)  # unset: by the size of the data
    batch_size: int = Field(default=512, ge=2, le=10**9)
    accumulation: int = Field(default=1, ge=1, le=10**6)
    learning_rate: float = Field(default=1e-2, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    cosine_decay: bool = True
    patience: int = Field(default=4, ge=0)
    history_dropout: float = Field(default=0.02, ge=0, lt=1)
    checks: int = Field(default=16, ge=1, le=48)
    random_delay: float = Field(default=0.0, ge=0)
    seed: int | None = Field(default=None, ge=0, lt=2**32)  # unset: the recipe's

    @abstractmethod
    def build(self, schema: Schema) -> Ranker:
        """An untrained network for the fields and sequences of `schema`."""

    def require(self, data: Dataset) -> None:
        """Raise InputError if `data` cannot feed this model."""
        if self.random_delay:
            require_times(data, "random_delay")

    def rates(self) -> dict[str, float]:
        """Multiples of the learning rate, for the parameter groups that have their own."""
        return {}

    def in_use(self) -> dict[str, Any]:
        """The options that shape this model, as JSON."""
        return self.model_dump(mode="json")

    def _require_divides(self, heads: int, **sizes: int) -> None:
        for name, size in sizes.items():
            if size % heads:
                raise ValueError(f"{heads} heads do not divide {name} {size}")


class AttentionOptions(ModelOptions):
    """Of a model that has attention, which learns at a rate of its own."""

    attention_rate: float = Field(default=0.1, ge=0)

    def rates(self) -> dict[str, float]:
        return super().rates() | {"attention": self.attention_rate}


class GateOptions(ModelOptions):
    """Of a model that has sigmoid gates."""

    gate_init: float = Field(default=0.5, gt=0, lt=1)
    temperature: float = Field(default=1.0, gt=0)
    feature_age: bool = False
    gate_rate: float = Field(default=0.3, ge=0)
    gate_penalty: float = Field(default=0.0, ge=0)
    gate_rescue: bool = False

    def rates(self) -> dict[str, float]:
        return super().rates() | {"gates": self.gate_rate}


def require_times(data: Dataset, who: str) -> None:
    """Raise InputError, naming `who`, unless every behaviour in `data` has a time."""
    if np.isnan(data.cases.events.time).any():
        raise InputError(f"{who} needs the time of each behaviour, and this data has none.")


def require_two_fields(data: Dataset, who: str) -> None:
    """Raise InputError, naming `who`, if the item is the only field of `data`."""
    if len(data.schema.fields) < 2:
        raise InputError(f"{who} needs at least two fields, and this data has only the item.")


def dimension_order(width: int, heads: int) -> Array:
    """Where each embedding dimension comes from, in the item's fields laid end to end.

    The fields are dealt out evenly among the `heads`. Otherwise a head could be one field, and
    that layout would pass for something it had learned.
    """
    return np.argsort(np.arange(width) % heads, kind="stable")


def dimension_fields(schema: Schema, width: int, heads: int) -> tuple[str, ...]:
    """The field of each dimension of an item's embedding, in that order."""
    end_to_end = [name for name, count in schema.item_layout(width).items() for _ in range(count)]
    return tuple(end_to_end[source] for source in dimension_order(width, heads))
