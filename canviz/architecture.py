"""The shape of a network, as stored beside its weights."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from canviz.anatomy import Anatomy, GateUnit
from canviz.arrays import Array
from canviz.data.schema import Frozen, Schema

ModelKind = Literal[
    "can", "din", "pool", "can-fields", "can-micro", "dien", "dsin", "deepfm", "xdeepfm"
]
TowerWidth = Annotated[int, Field(ge=1, le=16_384)]
FeatureMaps = Annotated[int, Field(ge=1, le=4_096)]
_DESCRIPTIONS = {
    "pool": "Mean of the history",
    "can-fields": "Gated attention between fields",
    "can-micro": "Co-Action Network",
    "dien": "GRU, then attention-gated GRU",
    "dsin": "Attention over sessions",
    "deepfm": "Factorisation machine and tower",
    "xdeepfm": "Compressed interactions and tower",
}
_ADDITIONS = {"din": "DIN branch", "gru": "GRU branch", "dcn": "DCN", "fibinet": "FiBiNET"}
_ONLY_FOR = {
    ("can",): ("residual", "branch", "base", "second_target", "second_weight"),
    ("din",): ("softmax",),
    ("can", "din"): ("positions",),
    ("can", "dsin"): ("heads",),
    ("can", "din", "dsin"): ("hidden",),
    ("can", "can-fields"): (
        *("gate_init", "temperature", "feature_age"),
        *("gate_rate", "gate_penalty", "gate_rescue"),
    ),
    ("can", "din", "can-fields", "dien", "dsin"): ("attention_rate",),
    ("can", "can-fields", "deepfm", "xdeepfm"): ("pair_width",),
    ("can-fields",): ("pair_bias", "pair_prior", "shared_projection", "field_gains", "fusion"),
    ("dien",): ("auxiliary_weight",),
    ("dsin",): ("session_gap",),
    ("xdeepfm",): ("cin",),
}


def option_applies(option: str, kind: str) -> bool:
    return all(kind in kinds for kinds, options in _ONLY_FOR.items() if option in options)


class Architecture(Frozen):
    kind: ModelKind
    width: int = Field(default=64, ge=2, le=1024)
    hidden: int = Field(default=128, ge=1, le=4096)
    tower: tuple[TowerWidth, ...] = Field(default=(256, 128), min_length=1, max_length=4)
    field_width: int = Field(default=8, ge=1, le=256)
    embedding_std: float = Field(default=0.3, gt=0)
    positions: bool = True
    heads: int = Field(default=4, ge=1, le=8)
    residual: bool = False
    gate_init: float = Field(default=0.5, gt=0, lt=1)
    temperature: float = Field(default=1.0, gt=0)
    feature_age: bool = False
    softmax: bool = True
    activation: Literal["relu", "dice"] = "relu"
    branch: Literal["none", "din", "gru"] = "none"
    base: Literal["none", "dcn", "fibinet"] = "none"
    second_target: bool = False
    pair_width: int = Field(default=16, ge=1, le=256)
    pair_bias: bool = True
    pair_prior: tuple[tuple[str, str, float], ...] = ()
    shared_projection: bool = False
    field_gains: bool = True
    fusion: Literal["product", "concat"] = "product"
    session_gap: float = Field(default=1_800, gt=0)
    cin: tuple[FeatureMaps, ...] = Field(default=(32, 32), min_length=1, max_length=4)

    @model_validator(mode="before")
    @classmethod
    def _for_this_kind(cls, given: Any) -> Any:
        """`[model]` speaks to every kind, so options that are another kind's are set aside."""
        if not isinstance(given, dict):
            return given
        kind = str(given.get("kind"))
        own = {key: value for key, value in given.items() if option_applies(key, kind)}
        return ({"temperature": 0.2, "gate_init": 0.2} if kind == "can-fields" else {}) | own

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        divided = {"can": ("width", "hidden"), "dsin": ("width",)}.get(self.kind, ())
        for name in divided:
            if getattr(self, name) % self.heads:
                raise ValueError(f"{self.heads} heads do not divide {name} {getattr(self, name)}")
        if self.kind == "dsin" and self.width % 2:
            raise ValueError("dsin needs an even width: half for each direction of its LSTM")
        if self.pair_prior and not self.pair_bias:
            raise ValueError("pair_prior needs pair_bias")
        return self

    @property
    def dimension_order(self) -> Array:
        """Where each embedding dimension comes from, in the item's fields laid end to end.

        The fields are dealt out evenly among the heads. Otherwise a head could be one field, and
        that layout would pass for something it had learned.
        """
        heads = self.heads if self.kind == "can" else 1
        return np.argsort(np.arange(self.width) % heads, kind="stable")

    def dimension_fields(self, schema: Schema) -> tuple[str, ...]:
        layout = schema.item_layout(self.width)
        end_to_end = [name for name, count in layout.items() for _ in range(count)]
        return tuple(end_to_end[source] for source in self.dimension_order)

    def co_action_fields(self, schema: Schema) -> tuple[str, ...]:
        """The item's id, and its first category."""
        names = tuple(field.name for field in schema.item_fields if field.kind == "category")
        return names[:2] if self.kind == "can-micro" else ()

    @property
    def is_recurrent(self) -> bool:
        return self.kind in ("dien", "dsin") or self.branch == "gru"

    def anatomy(self, schema: Schema) -> Anatomy:
        attended = schema.fields_and_histories if self.kind == "can-fields" else ()
        units = [GateUnit(name, (name,) * self.pair_width) for name in attended]
        if self.kind == "can":
            fields = self.dimension_fields(schema)
            units = [GateUnit(s.name, fields, number) for number, s in enumerate(schema.sequences)]
        return Anatomy(
            kind=self.kind,
            description=self._description,
            has_attention=self.kind in ("can", "din", "dien", "dsin"),
            normalised=self.softmax,
            attention_maps=("interest", "evolved") if self.kind == "dsin" else (),
            gate_units=tuple(units),
            heads=self.heads if self.kind == "can" else 1,
            gate_init=self.gate_init,
            attended_fields=attended,
            co_action_fields=self.co_action_fields(schema),
            second_target=self.second_target,
            quick=not self.is_recurrent,
            hiding="closes up the history around a hidden behaviour" if self.is_recurrent else "",
        )

    @property
    def _description(self) -> str:
        if self.kind == "can":
            added = [_ADDITIONS[part] for part in (self.branch, self.base) if part != "none"]
            added += ["two targets"] * self.second_target
            return ", ".join([f"Gated CAN, {self.heads} head{'s' * (self.heads > 1)}", *added])
        if self.kind == "din":
            dice = ", Dice" * (self.activation == "dice")
            return f"DIN, {'with' if self.softmax else 'no'} softmax{dice}"
        return _DESCRIPTIONS[self.kind]
