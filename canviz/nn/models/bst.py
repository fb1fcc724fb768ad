"""`bst`: the Behaviour Sequence Transformer (Chen et al., 2019).

The tokens x are a history's behaviours, each with its position, and then the candidate. A layer is

    x = LayerNorm(x + MultiHead(x))
    x = LayerNorm(x + W2 LeakyReLU(W1 x))

The tower reads the candidate's token after the last layer, so that layer has no other query.
"""

from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from canviz.capabilities import AnySite, AttentionSite, SelfAttentionSite
from canviz.data.schema import Schema
from canviz.nn.embeddings import Embeddings
from canviz.nn.jagged import Jagged
from canviz.nn.options import AttentionOptions, Heads, Hidden
from canviz.nn.parts import Groups, PaddedEncoder
from canviz.nn.ranker import Ranker
from canviz.nn.tracer import Tracer

VALUE_GAIN = 4  # a mean of many behaviours is short, and would be lost beside the residual


class Options(AttentionOptions):
    """`hidden` is the width of each layer's feed-forward net."""

    layers: int = Field(default=1, ge=1, le=8)
    heads: Heads = 4
    hidden: Hidden = 128
    positions: bool = True
    attention_rate: float = Field(default=0.5, ge=0)

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        self._require_divides(self.heads, width=self.width)
        return self

    def build(self, schema: Schema) -> Ranker:
        layers = "1 layer" if self.layers == 1 else f"{self.layers} layers"
        heads = "1 head" if self.heads == 1 else f"{self.heads} heads"
        embeddings = Embeddings(schema, self)
        encoders = [Transformer(self, sequence.limit) for sequence in schema.sequences]
        return Ranker(f"Transformer, {layers}, {heads}", schema, self, embeddings, encoders)


class Layer(nn.Module):
    """One Transformer layer, which a tracer knows as `part`."""

    def __init__(self, options: Options, part: str) -> None:
        super().__init__()
        width, hidden = options.width, options.hidden
        self.heads, self.part = options.heads, part
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        # It starts as a pooling of the history, which a random projection would scramble.
        for projection in (self.query, self.key, self.value, self.merge):
            nn.init.eye_(projection.weight)
        self.value.weight.data *= VALUE_GAIN
        self.widen, self.narrow = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, tokens: Tensor, real: Tensor, tracer: Tracer) -> Tensor:
        """All of `tokens` [cases, tokens, width] attend to those that are `real`."""
        if tracer.wants(self.part):
            return self.update(tokens, tokens, self.weights(tokens, tokens, real), tracer)
        # The same, but the weights, which grow as the square of the length, are never held.
        projected = (self._by_head(part(tokens)) for part in (self.query, self.key, self.value))
        query, key, value = projected
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, real[:, None, None])
        return self._add(tokens, mixed)

    def weights(self, queries: Tensor, tokens: Tensor, real: Tensor) -> Tensor:
        """[cases, heads, queries, keys]: the attention of `queries` over the `real` `tokens`."""
        query, key = self._by_head(self.query(queries)), self._by_head(self.key(tokens))
        score: Tensor = query @ key.mT / key.shape[-1] ** 0.5
        return score.masked_fill(~real[:, None, None], -torch.inf).softmax(-1)

    def update(self, queries: Tensor, tokens: Tensor, weight: Tensor, tracer: Tracer) -> Tensor:
        """The `queries` after this layer, when they attend to `tokens` by `weight`."""
        mixed = tracer.heads(self.part, weight) @ self._by_head(self.value(tokens))
        return self._add(queries, mixed)

    def _add(self, x: Tensor, mixed: Tensor) -> Tensor:
        x = self.first_norm(x + self.merge(mixed.transpose(1, 2).flatten(2)))
        output: Tensor = self.second_norm(x + self.narrow(nn.functional.leaky_relu(self.widen(x))))
        return output

    def _by_head(self, x: Tensor) -> Tensor:
        return torch.unflatten(x, -1, (self.heads, -1)).transpose(1, 2)


class Transformer(PaddedEncoder):
    """Its attention over the history is the candidate's in the last layer, averaged over heads."""

    def __init__(self, options: Options, limit: int) -> None:
        super().__init__(options.width, limit if options.positions else 0)
        self._layers = [Layer(options, f"layer {n + 1}") for n in range(options.layers)]
        self.layers = nn.ModuleList(self._layers)

    def sites(self, scope: str, sequence: int) -> list[AnySite]:
        layers = [
            SelfAttentionSite(scope, layer.part, sequence, heads=layer.heads, candidate=True)
            for layer in self._layers
        ]
        return [*layers, AttentionSite(scope, "attention", sequence, of_layers=True)]

    def groups(self) -> Groups:
        return super().groups() | {"attention": [self.layers]}

    def forward(self, candidate: Tensor, history: Jagged, age: Tensor, tracer: Tracer) -> Tensor:
        keep = torch.arange(history.longest, device=candidate.device) < history.length[:, None]
        pooled, weight = self._encode(candidate, history.padded(history.vectors), keep, tracer)
        # What the candidate gives to itself is left out, and the rest scaled to a sum of 1.
        share = nn.functional.normalize(weight.mean(1)[:, 0, :-1].float(), p=1, eps=1e-30)
        tracer.record("attention", history.packed(share))
        return pooled

    def padded(self, candidate: Tensor, behaviours: Tensor, keep: Tensor, age: Tensor) -> Tensor:
        return self._encode(candidate, behaviours, keep, Tracer())[0]

    def _encode(
        self, candidate: Tensor, behaviours: Tensor, keep: Tensor, tracer: Tracer
    ) -> tuple[Tensor, Tensor]:
        """The candidate's token after the last layer, and its attention there."""
        tokens = torch.cat([behaviours, candidate[:, None]], 1)
        real = torch.cat([keep, torch.ones_like(keep[:, :1])], 1)
        *earlier, last = self._layers
        for layer in earlier:
            tokens = layer(tokens, real, tracer)
        weight = last.weights(tokens[:, -1:], tokens, real)
        if tracer.change("attention").even:
            even = (1 - weight[..., -1:]) / keep.sum(1).clamp(min=1)[:, None, None, None]
            weight = torch.cat([even * keep[:, None, None], weight[..., -1:]], -1)
        output = last.update(tokens[:, -1:], tokens, weight, tracer)[:, 0]
        return torch.where(keep.any(1, keepdim=True), output, self.fallback), weight
