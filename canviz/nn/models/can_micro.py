"""`can-micro`: the Co-Action Network (Bian et al., WSDM 2022), as the authors' code computes it.

The candidate supplies the weights of a tiny MLP, through which each behaviour's input x goes,
raised to each order c. The sums over the history join what `pool`'s tower reads.

    h1 = tanh(x^c W1)    h2 = h1 W2
"""

from typing import cast

import torch
from torch import Tensor, nn

from canviz.capabilities import AnySite, Site, TermSite
from canviz.data.batch import Batch
from canviz.data.schema import Schema
from canviz.nn.embeddings import Embeddings, Values, look_up, new_table
from canviz.nn.jagged import Jagged
from canviz.nn.models.pool import MeanPooling
from canviz.nn.options import ModelOptions
from canviz.nn.parts import SeparableEncoder, Tokens
from canviz.nn.ranker import Embedded, Ranker
from canviz.nn.tracer import Tracer

ORDERS = 3
INPUT, FIRST, SECOND = 16, 8, 4
WEIGHTS = INPUT * FIRST + FIRST * SECOND


class Options(ModelOptions):
    """It has none beyond those of every model."""

    def build(self, schema: Schema) -> Ranker:
        embeddings = CoActionEmbeddings(schema, self)
        encoders = [MeanPooling(self.width) for _ in schema.sequences]
        branches = [CoAction(len(embeddings.acting)) for _ in encoders]
        return CanMicro("Co-Action Network", schema, self, embeddings, encoders, branches)


class CoActionEmbeddings(Embeddings):
    """An item's vector is its embedding, then its inputs x, then its weights W1 and W2."""

    def __init__(self, schema: Schema, options: Options) -> None:
        super().__init__(schema, options)
        fields = [field for field in schema.item_fields if field.kind == "category"][:2]
        self.acting = [field.name for field in fields]  # the item's id, and its first category
        self.co_action_tables = nn.ParameterList(
            new_table(field, width, options.embedding_std * gain)
            for width, gain in ((INPUT, 1), (WEIGHTS, 1 / 3))
            for field in fields
        )
        self.behaviour_width += INPUT * len(fields)
        self.history_fields.update(self.acting)

    def item_vectors(self, values: Values, whole: bool = True) -> Tensor:
        names = self.acting * 2 if whole else self.acting
        tables = zip(self.co_action_tables, names, strict=False)
        embedding = super().item_vectors(values)
        return torch.cat([embedding, *(look_up(table, values(n)) for table, n in tables)], -1)

    def field_sums(self, static: Tensor, candidate: Tensor) -> dict[str, float]:
        sums, weights = super().field_sums(static, candidate), candidate[self.behaviour_width :]
        for name, part in zip(self.acting, weights.split(WEIGHTS), strict=True):
            sums[name] += float(part.sum())
        return sums

    def bytes_per_value(self, field: str) -> int:
        extra = 4 * (INPUT + WEIGHTS) if field in self.acting else 0
        return super().bytes_per_value(field) + extra


class CoAction(SeparableEncoder):
    """A behaviour's value is [fields, ORDERS, h1 then h2], flattened. It has no weights itself."""

    def __init__(self, fields: int) -> None:
        super().__init__(width=0)
        self.fields, self.feature_width = fields, fields * ORDERS * (FIRST + SECOND)

    def features(self, candidate: Tensor, pooled: Tensor) -> list[Tensor]:
        return [pooled]

    def forward(self, candidate: Tensor, history: Jagged, age: Tensor, tracer: Tracer) -> Tensor:
        # Padding adds nothing, as there are no biases; and h2 is linear, so it can follow the sum.
        first, second = self._weights(candidate)
        hidden = self._hidden(history.padded(self._inputs(history.vectors)), first).sum(2)
        return torch.cat([hidden, hidden @ second], -1).flatten(1)

    def per_token(self, candidate: Tensor, behaviours: Tensor, age: Tensor) -> Tokens:
        first, second = self._weights(candidate)
        hidden = self._hidden(self._inputs(behaviours), first)
        after = (hidden.flatten(2, 3) @ second).view(*hidden.shape[:-1], SECOND)
        return Tokens(torch.cat([hidden, after], -1).transpose(1, 2).flatten(2))

    def pool_subsets(self, tokens: Tokens, keep: Tensor) -> Tensor:
        return keep.to(tokens.value.dtype) @ tokens.value

    def _inputs(self, behaviours: Tensor) -> Tensor:
        return behaviours[..., -self.fields * INPUT :]

    def _weights(self, candidate: Tensor) -> tuple[Tensor, Tensor]:
        numbers = candidate[:, -self.fields * WEIGHTS :].unflatten(1, (self.fields, -1))
        first, second = numbers.split([INPUT * FIRST, FIRST * SECOND], -1)
        return first.unflatten(-1, (INPUT, FIRST)), second.unflatten(-1, (FIRST, SECOND))

    def _hidden(self, inputs: Tensor, first: Tensor) -> Tensor:
        """[cases, fields, behaviours, ORDERS, FIRST]"""
        x = inputs.unflatten(-1, (self.fields, INPUT)).transpose(1, 2)
        square = x * x
        powers = torch.stack([x, square, square * x], 3).flatten(2, 3)
        return (powers @ first).tanh().view(first.shape[0], self.fields, x.shape[2], ORDERS, FIRST)


class CanMicro(Ranker):
    """A ranker whose co-action terms can be read, and taken out."""

    def sites(self) -> list[AnySite]:
        return [*super().sites(), TermSite("", "co-action")]

    def pool(self, embedded: Embedded, tracer: Tracer) -> list[Tensor]:
        if tracer.wants("co-action"):
            co_action, context = cast(CoAction, self.branches[0]), embedded.context
            candidates = torch.cat([h.spread(context.candidate) for h in embedded.histories])
            behaviours = torch.cat([history.vectors for history in embedded.histories])
            terms = co_action.per_token(candidates, behaviours[:, None], context.age).value[:, 0]
            tracer.record("co-action", terms.unflatten(1, (co_action.fields, ORDERS, -1)))
        return super().pool(embedded, tracer)

    def ablate(self, batch: Batch, site: Site) -> Tensor:
        """[behaviours, ORDERS], for a batch of one case."""
        embedded, tracer, count = self.embed(batch), Tracer(wanted=[site.name]), len(self.encoders)
        pooled = self.pool(embedded, tracer)
        taken = (tracer.values[site.name][:, None] * torch.eye(ORDERS)[:, None, :, None]).flatten(2)
        sequence = torch.from_numpy(batch.sequence)[:, None, None]
        sums = [total - taken * (sequence == n) for n, total in enumerate(pooled[count:])]
        without = self.decide(embedded.context, [*pooled[:count], *sums])
        return self.decide(embedded.context, pooled) - without
