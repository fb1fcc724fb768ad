"""`din`: the Deep Interest Network (Zhou et al., KDD 2018).

A small net scores each behaviour b against the candidate t, from x = [t, b, t * b, t - b]. With
its first weights W = [Wt, Wb, Wp, Wd], x is never built:

    W x = (Wt + Wd) t + (Wb - Wd) b + Wp (t * b)
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from canviz.capabilities import AnySite, AttentionSite, HiddenSite
from canviz.data.schema import Schema
from canviz.nn.activations import activation
from canviz.nn.embeddings import Embeddings
from canviz.nn.jagged import Jagged
from canviz.nn.options import AttentionOptions, Hidden
from canviz.nn.parts import Groups, SeparableEncoder, Tokens
from canviz.nn.ranker import Ranker
from canviz.nn.tracer import Tracer


class PoolingOptions(AttentionOptions):
    """Those that `din` and `can` share. `hidden` is the width of the attention net."""

    hidden: Hidden = 128
    positions: bool = True


class Options(PoolingOptions):
    """Without `softmax`, the raw scores are the weights, as in the paper."""

    softmax: bool = True

    def build(self, schema: Schema) -> Ranker:
        description = "DIN, with softmax" if self.softmax else "DIN, no softmax"
        if self.activation == "dice":
            description += ", Dice"
        embeddings = Embeddings(schema, self)
        encoders = [AttentionPooling(self, s.limit, self.softmax) for s in schema.sequences]
        return Ranker(description, schema, self, embeddings, encoders)


class FirstLayer(nn.Linear):
    """W x, in the form that is quickest for each way of laying the behaviours out."""

    def __init__(self, options: PoolingOptions) -> None:
        super().__init__(4 * options.width, options.hidden)

    def parts(self) -> tuple[Tensor, Tensor, Tensor]:
        """[width, hidden] each: on the candidate, on the behaviour, and on their product."""
        on_t, on_b, on_product, on_difference = self.weight.T.chunk(4)
        return on_t + on_difference, on_b - on_difference, on_product

    def jagged(self, candidate: Tensor, history: Jagged, product: Tensor) -> Tensor:
        """[behaviours, hidden], given the `product` t * b of each."""
        on_candidate, on_behaviour, on_product = self.parts()
        hidden = history.spread(torch.addmm(self.bias, candidate, on_candidate))
        return hidden.addmm_(history.vectors, on_behaviour).addmm_(product, on_product)

    def padded(self, candidate: Tensor, behaviours: Tensor, product: Tensor) -> Tensor:
        on_candidate, on_behaviour, on_product = self.parts()
        of_candidate = torch.addmm(self.bias, candidate, on_candidate)[:, None]
        return product @ on_product + behaviours @ on_behaviour + of_candidate

    def folded(self, behaviours: Tensor) -> Tensor:
        """With one history of `behaviours` built in: a matrix for [candidate, 1]."""
        on_t, on_b, on_product = self.parts()
        weight = torch.addcmul(on_t[:, None], behaviours.T[:, :, None], on_product[:, None])
        return torch.cat([weight, torch.addmm(self.bias, behaviours, on_b)[None]]).flatten(1)


class AttentionNet(nn.Module):
    """The two layers that score a behaviour."""

    def __init__(self, options: PoolingOptions) -> None:
        super().__init__()
        self.first, self.last = FirstLayer(options), nn.Linear(options.hidden, 1)


class AttentionPooling(SeparableEncoder):
    """The sum of the behaviours, each weighted by its score or by the softmax of that."""

    def __init__(self, options: PoolingOptions, limit: int, softmax: bool = True) -> None:
        super().__init__(options.width, limit if options.positions else 0)
        self.softmax, self.hidden = softmax, options.hidden
        self.attention = AttentionNet(options)
        self.activation = activation(options.activation, options.hidden)

    def sites(self, scope: str, sequence: int) -> list[AnySite]:
        return [
            AttentionSite(scope, "attention", sequence, normalised=self.softmax),
            HiddenSite(scope, "attention net", sequence, width=self.hidden, rate="attention_rate"),
        ]

    def groups(self) -> Groups:
        return super().groups() | {"attention": [self.attention]}

    def first_layers(self) -> list[FirstLayer]:
        """The layers that read x."""
        return [self.attention.first]

    def tokens(
        self, first: list[Tensor], behaviours: Tensor, age: Tensor, tracer: Tracer
    ) -> Tokens:
        """Each of the `behaviours`' value and score, from the outputs of the `first` layers."""
        hidden = tracer.record("attention net", self.activation(first[0], slice(self.hidden)))
        return Tokens(behaviours, hidden @ self.attention.last.weight[0] + self.attention.last.bias)

    def forward(self, candidate: Tensor, history: Jagged, age: Tensor, tracer: Tracer) -> Tensor:
        product = history.spread(candidate) * history.vectors
        first = [layer.jagged(candidate, history, product) for layer in self.first_layers()]
        tokens = self.tokens(first, history.vectors, history.spread(age), tracer)
        assert tokens.score is not None
        weight = history.softmax(tokens.score) if self.softmax else tokens.score
        pooled = history.sum(tokens.value, tracer.attention(weight, history))
        return history.unless_empty(pooled, self.fallback)

    def per_token(self, candidate: Tensor, behaviours: Tensor, age: Tensor) -> Tokens:
        product = candidate[:, None] * behaviours
        first = [layer.padded(candidate, behaviours, product) for layer in self.first_layers()]
        return self.tokens(first, behaviours, age[:, None], Tracer())

    def against(self, behaviours: Tensor, age: Tensor) -> Callable[[Tensor], Tokens]:
        folded = [layer.folded(behaviours) for layer in self.first_layers()]

        def per_token(candidates: Tensor) -> Tokens:
            with_one = nn.functional.pad(candidates, (0, 1), value=1)
            shape = len(candidates), len(behaviours), self.hidden
            first = [(with_one @ matrix).view(shape) for matrix in folded]
            return self.tokens(first, behaviours, age, Tracer())

        return per_token

    def pool_subsets(self, tokens: Tokens, keep: Tensor) -> Tensor:
        assert tokens.score is not None
        score = tokens.score[..., None, :]
        if self.softmax:
            # A softmax per subset, as shared exponentials underflow once the top score is hidden.
            weight = torch.where(keep, score, torch.finfo(score.dtype).min).softmax(-1)
        else:
            weight = score * keep
        return torch.where(keep.any(-1, keepdim=True), weight @ tokens.value, self.fallback)
