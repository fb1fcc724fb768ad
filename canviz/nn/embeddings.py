"""Field embeddings. Candidates and behaviours share the item tables."""

import numpy as np
import torch
from torch import Tensor, nn

from canviz.architecture import Architecture
from canviz.arrays import Array
from canviz.data.schema import PADDING, RESERVED_CODES, Schema
from canviz.data.vocabulary import Encoded


class Embeddings(nn.Module):
    def __init__(self, schema: Schema, architecture: Architecture) -> None:
        super().__init__()
        self.item_layout = schema.item_layout(architecture.width)
        self.static_layout = {
            field.name: 1 if field.kind == "number" else architecture.field_width
            for field in schema.fields
            if field.name not in self.item_layout
        }
        self._dimension_order = architecture.dimension_order
        widths = self.item_layout | self.static_layout
        embedded = [field for field in schema.fields if field.kind != "number"]
        # By number, because a field's name need not be a legal module name.
        self._table_of = {field.name: number for number, field in enumerate(embedded)}
        self.tables = nn.ParameterList(
            torch.randn(field.size, widths[field.name]) * architecture.embedding_std
            for field in embedded
        )
        for table in self.tables:
            table.data[:RESERVED_CODES] = 0  # neutral, should training never meet an unknown value

    def tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, device=self.tables[0].device)

    def items(self, items: Encoded, rows: Array) -> Tensor:
        """[rows, width]"""
        fields = [self._field(name, items[name][rows]) for name in self.item_layout]
        return torch.cat(fields, 1)[:, self.tensor(self._dimension_order)]

    def static(self, fields: Encoded, items: Encoded, candidate: Array) -> Tensor:
        """[candidates, static width]. One row of `fields` may serve every candidate."""
        parts = [
            self._field(name, fields[name] if name in fields else items[name][candidate])
            for name in self.static_layout
        ]
        nothing = self.tables[0].new_zeros(len(candidate), 0)
        return torch.cat([nothing, *(part.expand(len(candidate), -1) for part in parts)], 1)

    def _field(self, name: str, values: Array) -> Tensor:
        if name not in self._table_of:
            return self.tensor(values).to(self.tables[0].dtype)[:, None]
        table: Tensor = self.tables[self._table_of[name]]
        codes = self.tensor(values.astype(np.int64))
        if codes.ndim == 1:
            return table.index_select(0, codes)
        return nn.functional.embedding_bag(codes, table, mode="mean", padding_idx=PADDING)
