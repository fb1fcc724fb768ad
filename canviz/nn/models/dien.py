"""`dien`: the Deep Interest Evolution Network (Zhou et al., AAAI 2019).

A GRU extracts an interest after each behaviour. A second evolves them, with its update gate
scaled by the candidate's attention.
"""

from pydantic import Field
from torch import Tensor, nn

from canviz.capabilities import AnySite, AttentionSite
from canviz.data.schema import Schema
from canviz.nn.embeddings import Embeddings
from canviz.nn.gru import Gru, GruEncoder
from canviz.nn.jagged import Jagged
from canviz.nn.options import AttentionOptions
from canviz.nn.parts import Groups
from canviz.nn.ranker import Ranker
from canviz.nn.tracer import Tracer


class Options(AttentionOptions):
    """`auxiliary_weight` weighs the loss on telling the next behaviour."""

    auxiliary_weight: float = Field(default=0.1, ge=0)

    def build(self, schema: Schema) -> Ranker:
        embeddings = Embeddings(schema, self)
        encoders = [InterestEvolution(self) for _ in schema.sequences]
        return Ranker("GRU, then attention-gated GRU", schema, self, embeddings, encoders)


class InterestEvolution(GruEncoder):
    """Its output is the last state of the second GRU."""

    def __init__(self, options: Options) -> None:
        super().__init__(options.width)
        self.auxiliary_weight = options.auxiliary_weight
        self.attention = nn.Linear(options.width, options.width, bias=False)
        nn.init.eye_(self.attention.weight)
        self.evolver = Gru(options.width)

    def sites(self, scope: str, sequence: int) -> list[AnySite]:
        return [AttentionSite(scope, "attention", sequence)]

    def groups(self) -> Groups:
        return super().groups() | {"attention": [self.encoder, self.attention, self.evolver]}

    def forward(self, candidate: Tensor, history: Jagged, age: Tensor, tracer: Tracer) -> Tensor:
        interests = self.encoder(history.vectors, history)
        score = (interests * history.spread(self.attention(candidate))).sum(1)
        weight = tracer.attention(history.softmax(score), history)
        pooled = self.last(self.evolver(interests, history, weight), history)
        if self.training:
            tracer.losses.append(self.auxiliary_weight * auxiliary_loss(interests, history))
        return pooled


def auxiliary_loss(interests: Tensor, history: Jagged) -> Tensor:
    """How badly `interests` tell the next behaviour from one taken half a batch away."""
    following = history.vectors[1:]
    real, other = (
        (interests[:-1] * items).sum(1)
        for items in (following, following.roll(len(following) // 2, 0))
    )
    same_case = history.batch_index[1:] == history.batch_index[:-1]
    losses = nn.functional.softplus(-real) + nn.functional.softplus(other)
    return (losses * same_case).sum() / same_case.sum().clamp(min=1)
