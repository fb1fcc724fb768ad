"""`pool`: the mean of the history."""

import torch
from torch import Tensor

from canviz.data.schema import Schema
from canviz.nn.embeddings import Embeddings
from canviz.nn.jagged import Jagged
from canviz.nn.options import ModelOptions
from canviz.nn.parts import SeparableEncoder, Tokens
from canviz.nn.ranker import Ranker
from canviz.nn.tracer import Tracer


class Options(ModelOptions):
    """It has none beyond those of every model."""

    def build(self, schema: Schema) -> Ranker:
        encoders = [MeanPooling(self.width) for _ in schema.sequences]
        return Ranker("Mean of the history", schema, self, Embeddings(schema, self), encoders)


class MeanPooling(SeparableEncoder):
    """Every behaviour counts alike."""

    def forward(self, candidate: Tensor, history: Jagged, age: Tensor, tracer: Tracer) -> Tensor:
        share = 1 / history.length.clamp(min=1).to(candidate.dtype)
        mean = history.sum(history.vectors[:, : len(self.fallback)]) * share[:, None]
        return history.unless_empty(mean, self.fallback)

    def per_token(self, candidate: Tensor, behaviours: Tensor, age: Tensor) -> Tokens:
        return Tokens(behaviours[..., : len(self.fallback)])

    def pool_subsets(self, tokens: Tokens, keep: Tensor) -> Tensor:
        weight = keep.to(tokens.value.dtype)
        count = weight.sum(-1, keepdim=True)
        return torch.where(count > 0, weight @ tokens.value / count.clamp(min=1), self.fallback)
