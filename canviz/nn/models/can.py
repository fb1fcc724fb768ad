"""`can`: DIN with a sigmoid gate on each dimension of each behaviour. With x as in DIN:

g_h = sigmoid(W2_h relu(W1_h x) / temperature)    head h gates its own slice of b
out = sum of a (g * b)
"""

from collections.abc import Sequence
from typing import Any, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from canviz.capabilities import AnySite, GateSite, HiddenSite
from canviz.data.batch import Dataset
from canviz.data.schema import Schema
from canviz.errors import InputError
from canviz.nn.activations import activation
from canviz.nn.embeddings import Embeddings
from canviz.nn.gating import age_table, starting_bias
from canviz.nn.gru import GruEncoder
from canviz.nn.models.din import AttentionPooling, FirstLayer, PoolingOptions
from canviz.nn.options import GateOptions, Heads, PairWidth, dimension_fields, require_two_fields
from canviz.nn.parts import Encoder, FieldLayer, Groups, Projection, Tokens
from canviz.nn.ranker import Ranker
from canviz.nn.tracer import Tracer

CROSS_LAYERS = 2
SQUEEZE = 3
_ADDITIONS = {"din": "DIN branch", "gru": "GRU branch", "dcn": "DCN", "fibinet": "FiBiNET"}


class Options(GateOptions, PoolingOptions):
    """`branch`, `base` and `second_target` each add a part to the plain model."""

    heads: Heads = 4
    residual: bool = False
    branch: Literal["none", "din", "gru"] = "none"
    base: Literal["none", "dcn", "fibinet"] = "none"
    pair_width: PairWidth = 16
    second_target: bool = False
    second_weight: float = Field(default=0.5, gt=0)

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        self._require_divides(self.heads, width=self.width, hidden=self.hidden)
        return self

    def require(self, data: Dataset) -> None:
        if self.base == "fibinet":
            require_two_fields(data, "fibinet")
        super().require(data)
        if self.second_target and not data.schema.second_target:
            raise InputError("second_target needs a column: pass --column second_label=NAME.")

    def in_use(self) -> dict[str, Any]:
        idle = {"pair_width": self.base != "fibinet", "second_weight": not self.second_target}
        return {key: value for key, value in super().in_use().items() if not idle.get(key)}

    def build(self, schema: Schema, embeddings: Embeddings | None = None) -> Ranker:
        embeddings = embeddings or Embeddings(schema, self, self.heads)
        encoders = [GatedPooling(self, schema, sequence.limit) for sequence in schema.sequences]
        branches: list[Encoder] = []
        if self.branch == "din":
            branches = [AttentionPooling(self, limit=0) for _ in encoders]
        elif self.branch == "gru":
            branches = [GruEncoder(self.width) for _ in encoders]
        base: FieldLayer | None = None
        if self.base == "dcn":
            base = CrossLayer(sum(embeddings.field_widths))
        elif self.base == "fibinet":
            base = BilinearLayer(embeddings.field_widths, self.pair_width)
        ranker = Ranker(self._description(), schema, self, embeddings, encoders, branches, base)
        if self.second_target:  # its own gates and tower, on the same embeddings and attention
            plain = {"second_target": False, "branch": "none", "base": "none"}
            ranker.second = self.model_copy(update=plain).build(schema, embeddings)
            ranker.second.loss_weight = self.second_weight
            for second, first in zip(ranker.second.encoders, encoders, strict=True):
                second.attention, second.positions = first.attention, first.positions
        return ranker

    def _description(self) -> str:
        parts = ["Gated CAN", "1 head" if self.heads == 1 else f"{self.heads} heads"]
        parts += [_ADDITIONS[part] for part in (self.branch, self.base) if part != "none"]
        if self.second_target:
            parts.append("two targets")
        return ", ".join(parts)


class GateNet(nn.Module):
    """The heads side by side: head h owns the h-th block of hidden units and of gates."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        width, hidden, heads = options.width, options.hidden, options.heads
        self.temperature = options.temperature
        self.first = FirstLayer(options)
        self.last_weight = nn.Parameter(torch.randn(heads, width // heads, hidden // heads) * 0.01)
        self.last_bias = nn.Parameter(torch.full((width,), starting_bias(options)))
        self.age = age_table(options, width)

    def logits(self, hidden: Tensor, age: Tensor) -> Tensor:
        """[..., width], from the `hidden` units and the bucket of `age`."""
        heads, _, each = self.last_weight.shape
        by_head = hidden.reshape(-1, heads, each).transpose(0, 1)
        bias = self.last_bias.view(heads, 1, -1) / self.temperature
        logit = torch.baddbmm(bias, by_head, self.last_weight.mT / self.temperature)
        logit = logit.transpose(0, 1).reshape(*hidden.shape[:-1], len(self.last_bias))
        if self.age is None:
            return logit
        return logit + nn.functional.embedding(age, self.age / self.temperature)


class GatedPooling(AttentionPooling):
    """DIN's pooling, of behaviours that have passed their gates."""

    def __init__(self, options: Options, schema: Schema, limit: int) -> None:
        super().__init__(options, limit)
        self.options, self.labels = options, dimension_fields(schema, options.width, options.heads)
        del self.activation  # one serves both nets, and a seed draws the parameters in this order
        self.gates = GateNet(options)
        self.activation = activation(options.activation, 2 * options.hidden)

    def sites(self, scope: str, sequence: int) -> list[AnySite]:
        heads, initial = self.options.heads, self.options.gate_init
        return [
            *super().sites(scope, sequence),
            GateSite(scope, "gates", sequence, fields=self.labels, heads=heads, initial=initial),
            HiddenSite(scope, "gate net", sequence, width=self.hidden, rate="gate_rate"),
        ]

    def groups(self) -> Groups:
        return super().groups() | {"gates": [self.gates]}

    def first_layers(self) -> list[FirstLayer]:
        return [self.attention.first, self.gates.first]

    def tokens(
        self, first: list[Tensor], behaviours: Tensor, age: Tensor, tracer: Tracer
    ) -> Tokens:
        score = super().tokens(first, behaviours, age, tracer).score
        hidden = tracer.record("gate net", self.activation(first[1], slice(self.hidden, None)))
        return Tokens(tracer.gates(self.gates.logits(hidden, age)) * behaviours, score)

    def features(self, candidate: Tensor, pooled: Tensor) -> list[Tensor]:
        return [pooled + candidate if self.options.residual else pooled, candidate * pooled]


class CrossLayer(FieldLayer):
    """DCN's cross layers (Wang et al., 2017): x <- x0 (w . x) + b + x."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        weights = nn.Parameter(torch.randn(CROSS_LAYERS, width) / width**0.5)
        biases = nn.Parameter(torch.zeros(CROSS_LAYERS, width))
        self.cross = nn.ParameterDict([("weights", weights), ("biases", biases)])

    def forward(
        self, fields: list[Tensor], pooled: Sequence[Tensor], age: Tensor, tracer: Tracer
    ) -> Tensor:
        first = x = torch.cat(fields, -1)
        for layer in range(CROSS_LAYERS):
            weight, bias = self.cross["weights"][layer], self.cross["biases"][layer]
            x = first * (x @ weight)[..., None] + bias + x
        return x


class BilinearLayer(FieldLayer):
    """FiBiNET, on the fields brought to one width."""

    def __init__(self, widths: list[int], width: int) -> None:
        super().__init__()
        self.width = len(widths) * (len(widths) - 1) * width
        self.projection, self.pairs = Projection(widths, width), FiBiNet(len(widths), width)

    def forward(
        self, fields: list[Tensor], pooled: Sequence[Tensor], age: Tensor, tracer: Tracer
    ) -> Tensor:
        products: Tensor = self.pairs(self.projection(fields))
        return products


class FiBiNet(nn.Module):
    """Bilinear products of every pair of fields, as they are and as a SENET reweighs them
    (Huang et al., RecSys 2019, with a matrix for each field)."""

    def __init__(self, fields: int, width: int) -> None:
        super().__init__()
        narrow = max(fields // SQUEEZE, 1)
        self.squeeze = nn.Linear(fields, narrow, bias=False)
        self.excite = nn.Linear(narrow, fields, bias=False)
        self.bilinear = nn.Parameter(torch.randn(2, fields, width, width) / width**0.5)
        self._pairs = torch.triu_indices(fields, fields, 1, device="cpu").tolist()

    def forward(self, fields: Tensor) -> Tensor:
        importance = self.excite(self.squeeze(fields.mean(-1)).relu()).relu()
        both = torch.stack([fields, fields * importance[..., None]], -3)
        left, right = (torch.tensor(side, device=fields.device).long() for side in self._pairs)
        turned = torch.einsum("...kfd,kfde->...kfe", both, self.bilinear)
        return (turned.index_select(-2, left) * both.index_select(-2, right)).flatten(-3)
