"""Field embeddings. Candidates and behaviours share the item tables."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from canviz.architecture import Architecture
from canviz.arrays import Array
from canviz.data.schema import PADDING, RESERVED_CODES, Field, Schema
from canviz.data.vocabulary import Encoded

CO_ACTION_INPUT = 16
CO_ACTION_WEIGHTS = 160
SMALL_FIELD = 32  # values

Values = Callable[[str], Tensor]
"""A field's codes or numbers, by its name."""


class Embeddings(nn.Module):
    """An item's vector is its embedding, then any co-action inputs, then any co-action weights."""

    def __init__(self, schema: Schema, architecture: Architecture) -> None:
        super().__init__()
        self.width, self._kinds = architecture.width, {f.name: f.kind for f in schema.fields}
        self.item_layout = schema.item_layout(architecture.width)
        self.static_layout = {
            field.name: 1 if field.kind == "number" else architecture.field_width
            for field in schema.fields
            if field.name not in self.item_layout
        }
        self._order = architecture.dimension_order
        layout = self.item_layout | self.static_layout
        self.field_names = list(self._kinds)
        self.field_widths = [layout[field.name] for field in schema.fields]
        embedded = [field for field in schema.fields if field.kind != "number"]
        # By number, because a field's name need not be a legal module name.
        self._table_of = {field.name: number for number, field in enumerate(embedded)}
        gained = architecture.kind == "can-fields" and architecture.field_gains
        self.tables = nn.ParameterList(
            _table(f, layout[f.name], architecture.embedding_std * (_gain(f) if gained else 1))
            for f in embedded
        )
        self.co_action_fields = architecture.co_action_fields(schema)
        acting = [field for field in embedded if field.name in self.co_action_fields]
        self.co_action_tables = nn.ParameterList(
            _table(field, width, architecture.embedding_std * gain)
            for width, gain in ((CO_ACTION_INPUT, 1), (CO_ACTION_WEIGHTS, 1 / 3))
            for field in acting
        )
        self.behaviour_width = self.width + CO_ACTION_INPUT * len(acting)

    def tensor(self, array: Array) -> Tensor:
        wide = array.astype(np.int64, copy=False) if array.dtype.kind == "i" else array
        return torch.as_tensor(wide, device=self.tables[0].device)

    def items(self, items: Encoded, rows: Array) -> Tensor:
        return self.item_vectors(lambda name: self.tensor(items[name][rows]))

    def static(self, fields: Encoded, items: Encoded, candidate: Array) -> Tensor:
        """One row of `fields` may serve every candidate."""

        def values(name: str) -> Tensor:
            return self.tensor(fields[name] if name in fields else items[name][candidate])

        return self.static_vectors(values, len(candidate))

    def item_vectors(self, values: Values, whole: bool = True) -> Tensor:
        """[..., item vector] or, unless `whole`, the part that a behaviour needs."""
        embedding = torch.cat([self._field(name, values(name)) for name in self.item_layout], -1)
        extras = zip(self.co_action_tables, self.co_action_fields * 2, strict=True)
        parts = [
            _rows(table, values(name))
            for table, name in extras
            if whole or table.shape[1] == CO_ACTION_INPUT
        ]
        return torch.cat([embedding.index_select(-1, self.tensor(self._order)), *parts], -1)

    def static_vectors(self, values: Values, candidates: int) -> Tensor:
        """[candidates, static width]"""
        parts = [self._field(name, values(name)) for name in self.static_layout]
        nothing = self.tables[0].new_zeros(candidates, 0)
        return torch.cat([part.expand(candidates, -1) for part in parts] or [nothing], 1)

    def by_field(self, static: Tensor, candidate: Tensor) -> list[Tensor]:
        """Each field's own part of the two, in the schema's order."""
        end_to_end = candidate.index_select(-1, self.tensor(self._order.argsort()))
        parts: dict[str, Tensor] = {}
        for vector, layout in ((end_to_end, self.item_layout), (static, self.static_layout)):
            if layout:
                parts |= zip(layout, vector.split(list(layout.values()), -1), strict=True)
        return [parts[name] for name in self.field_names]

    def bytes_per_value(self, field: str) -> int:
        tables = [self.tables[self._table_of[field]]] if field in self._table_of else []
        acting = (CO_ACTION_INPUT + CO_ACTION_WEIGHTS) * (field in self.co_action_fields)
        return 4 * (sum(table.shape[1] for table in tables) + acting)

    def _field(self, name: str, values: Tensor) -> Tensor:
        if self._kinds[name] == "number":
            return values.to(self.tables[0].dtype)[..., None]
        vectors = _rows(self.tables[self._table_of[name]], values)
        if self._kinds[name] == "category":
            return vectors
        real = (values != PADDING).to(vectors.dtype)[..., None]
        return (vectors * real).sum(-2) / real.sum(-2).clamp(min=1)


def _rows(table: Tensor, codes: Tensor) -> Tensor:
    return table.index_select(0, codes.flatten()).view(*codes.shape, table.shape[1])


def _table(field: Field, width: int, spread: float) -> Tensor:
    table = torch.randn(field.size, width) * spread
    table[:RESERVED_CODES] = 0  # neutral, should training never meet an unknown value
    return table


def _gain(field: Field) -> float:
    """Not by table size, which would start a large table's field with no say in the attention."""
    return 1.0 if field.name in ("item", "user") else 0.5 if field.size < SMALL_FIELD else 0.8
