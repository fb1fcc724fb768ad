"""`deepfm`: `pool`, with a factorisation machine's term in the logit (Guo et al., IJCAI 2017)."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from canviz.data.schema import Schema
from canviz.nn.embeddings import Embeddings
from canviz.nn.models.pool import MeanPooling
from canviz.nn.options import ModelOptions, PairWidth
from canviz.nn.parts import FieldLayer, Projection
from canviz.nn.ranker import Ranker
from canviz.nn.tracer import Tracer


class Options(ModelOptions):
    """Every field is projected to `pair_width` for the factorisation machine."""

    pair_width: PairWidth = 16

    def build(self, schema: Schema) -> Ranker:
        return self._with_wide_part("Factorisation machine and tower", schema, FactorisationMachine)

    def _with_wide_part(
        self, description: str, schema: Schema, wide: Callable[[int, int], nn.Module]
    ) -> Ranker:
        embeddings = Embeddings(schema, self)
        encoders = [MeanPooling(self.width) for _ in schema.sequences]
        widths = [*embeddings.field_widths, *(self.width for _ in encoders)]
        layer = WideLayer(Projection(widths, self.pair_width), wide(len(widths), self.pair_width))
        return Ranker(description, schema, self, embeddings, encoders, fields=layer)


class WideLayer(FieldLayer):
    """`wide` turns the fields and pooled histories, [..., fields, width], into one number."""

    feeds = "logit"

    def __init__(self, projection: Projection, wide: nn.Module) -> None:
        super().__init__()
        self.projection, self.wide = projection, wide

    def forward(
        self, fields: list[Tensor], pooled: Sequence[Tensor], age: Tensor, tracer: Tracer
    ) -> Tensor:
        term: Tensor = self.wide(self.projection([*fields, *pooled]))
        return term


class FactorisationMachine(nn.Module):
    """A linear term, and the dot product of every pair of fields."""

    def __init__(self, fields: int, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(fields * width, 1, bias=False)

    def forward(self, fields: Tensor) -> Tensor:
        pairs = (fields.sum(-2).square() - fields.square().sum(-2)).sum(-1) / 2
        term: Tensor = self.linear(fields.flatten(-2))[..., 0] + pairs
        return term
