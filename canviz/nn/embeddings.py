"""Field embeddings. Candidates and behaviours share the item tables."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from canviz.arrays import Array
from canviz.data.schema import PADDING, RESERVED_CODES, Field, Schema
from canviz.data.vocabulary import Encoded
from canviz.nn.options import ModelOptions, dimension_order

Values = Callable[[str], Tensor]
"""A field's codes or numbers, by its name."""


class Embeddings(nn.Module):
    """An item's dimensions are dealt out among `heads`. `gain` scales where a table starts."""

    def __init__(
        self,
        schema: Schema,
        options: ModelOptions,
        heads: int = 1,
        gain: Callable[[Field], float] = lambda field: 1,
    ) -> None:
        super().__init__()
        self.behaviour_width = options.width  # of an item's vector, the part that a behaviour has
        self._kinds = {field.name: field.kind for field in schema.fields}
        self.item_layout = schema.item_layout(options.width)
        self.history_fields = set(self.item_layout)  # those that are read of a behaviour
        self.static_layout = {
            field.name: 1 if field.kind == "number" else options.field_width
            for field in schema.fields
            if field.name not in self.item_layout
        }
        self._order = dimension_order(options.width, heads)
        layout = self.item_layout | self.static_layout
        self.field_widths = [layout[field.name] for field in schema.fields]
        embedded = [field for field in schema.fields if field.kind != "number"]
        # By number, because a field's name need not be a legal module name.
        self._table_of = {field.name: number for number, field in enumerate(embedded)}
        self.tables = nn.ParameterList(
            new_table(f, layout[f.name], options.embedding_std * gain(f)) for f in embedded
        )

    def tensor(self, array: Array) -> Tensor:
        """The `array`, on the tables' device."""
        wide = array.astype(np.int64, copy=False) if array.dtype.kind == "i" else array
        return torch.as_tensor(wide, device=self.tables[0].device)

    def items(self, items: Encoded, rows: Array) -> Tensor:
        """[rows, item vector], for `rows` of the table of `items`."""
        return self.item_vectors(lambda name: self.tensor(items[name][rows]))

    def static(self, fields: Encoded, items: Encoded, candidate: Array) -> Tensor:
        """[candidates, static width]. One row of `fields` may serve every candidate."""

        def values(name: str) -> Tensor:
            return self.tensor(fields[name] if name in fields else items[name][candidate])

        return self.static_vectors(values, len(candidate))

    def item_vectors(self, values: Values, whole: bool = True) -> Tensor:
        """[..., item vector] or, unless `whole`, the part that a behaviour needs."""
        embedding = torch.cat([self._field(name, values(name)) for name in self.item_layout], -1)
        return embedding.index_select(-1, self.tensor(self._order))

    def static_vectors(self, values: Values, candidates: int) -> Tensor:
        """[candidates, static width]"""
        parts = [self._field(name, values(name)) for name in self.static_layout]
        nothing = self.tables[0].new_zeros(candidates, 0)
        return torch.cat([part.expand(candidates, -1) for part in parts] or [nothing], 1)

    def by_field(self, static: Tensor, candidate: Tensor) -> list[Tensor]:
        """Each field's part of `static` and `candidate`, in the schema's order."""
        end_to_end = candidate.index_select(-1, self.tensor(self._order.argsort()))
        parts: dict[str, Tensor] = {}
        for vector, layout in ((end_to_end, self.item_layout), (static, self.static_layout)):
            if layout:
                parts |= zip(layout, vector.split(list(layout.values()), -1), strict=True)
        return [parts[name] for name in self._kinds]

    def field_sums(self, static: Tensor, candidate: Tensor) -> dict[str, float]:
        """The sum of each field's part of one case's `static` and `candidate`."""
        sums = (float(part.sum()) for part in self.by_field(static, candidate))
        return dict(zip(self._kinds, sums, strict=True))

    def bytes_per_value(self, field: str) -> int:
        """The memory that one value of `field` takes."""
        return 4 * self.tables[self._table_of[field]].shape[1] if field in self._table_of else 0

    def _field(self, name: str, values: Tensor) -> Tensor:
        if self._kinds[name] == "number":
            return values.to(self.tables[0].dtype)[..., None]
        vectors = look_up(self.tables[self._table_of[name]], values)
        if self._kinds[name] == "category":
            return vectors
        real = (values != PADDING).to(vectors.dtype)[..., None]
        return (vectors * real).sum(-2) / real.sum(-2).clamp(min=1)


def look_up(table: Tensor, codes: Tensor) -> Tensor:
    """[..., width]: the row of `table` for each of `codes`."""
    return table.index_select(0, codes.flatten()).view(*codes.shape, table.shape[1])


def new_table(field: Field, width: int, spread: float) -> Tensor:
    """Random vectors of `width` for the values of `field`, with standard deviation `spread`."""
    table = torch.randn(field.size, width) * spread
    table[:RESERVED_CODES] = 0  # neutral, should training never meet an unknown value
    return table
