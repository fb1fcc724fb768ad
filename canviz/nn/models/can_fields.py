"""`can-fields`: gated attention between fields, where each history's mean is a field too.

A_ij = softmax over j != i of (Wq e_i) . (Wk e_j) / sqrt(d) + B_ij
c_i  = sum of A_ij Wv e_j
u_i  = sigmoid(Wg [e_i, c_i] / temperature) * c_i
"""

from collections.abc import Sequence
from typing import Literal, Self, cast

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from canviz.capabilities import AnySite, BiasSite, GateSite, SelfAttentionSite, Site
from canviz.data import schema as data_schema
from canviz.data.batch import Batch, Dataset
from canviz.errors import InputError
from canviz.nn.embeddings import Embeddings
from canviz.nn.gating import age_table, starting_bias
from canviz.nn.models.pool import MeanPooling
from canviz.nn.options import AttentionOptions, GateOptions, PairWidth, require_two_fields
from canviz.nn.parts import FieldLayer, Groups, Projection
from canviz.nn.ranker import Ranker
from canviz.nn.tracer import Tracer

SMALL_FIELD = 32  # values


class Options(GateOptions, AttentionOptions):
    """`pair_width` is d, and `pair_bias` whether there is a B."""

    gate_init: float = Field(default=0.2, gt=0, lt=1)
    temperature: float = Field(default=0.2, gt=0)
    pair_width: PairWidth = 16
    pair_bias: bool = True
    pair_prior: tuple[tuple[str, str, float], ...] = ()
    shared_projection: bool = False
    field_gains: bool = True
    fusion: Literal["product", "concat"] = "product"

    @model_validator(mode="after")
    def _prior_has_a_bias(self) -> Self:
        if self.pair_prior and not self.pair_bias:
            raise ValueError("pair_prior needs pair_bias")
        return self

    def require(self, data: Dataset) -> None:
        require_two_fields(data, self.kind)
        names = data.schema.fields_and_histories
        for name in (name for *pair, _ in self.pair_prior for name in pair if name not in names):
            raise InputError(f"pair_prior names {name!r}; the fields are: {', '.join(names)}.")
        super().require(data)

    def build(self, schema: data_schema.Schema) -> Ranker:
        embeddings = Embeddings(schema, self, gain=self._gain)
        encoders = [MeanPooling(self.width) for _ in schema.sequences]
        widths = [*embeddings.field_widths, *(self.width for _ in encoders)]
        layer = FieldAttention(self, schema.fields_and_histories, widths)
        description = "Gated attention between fields"
        return CanFields(description, schema, self, embeddings, encoders, fields=layer)

    def _gain(self, field: data_schema.Field) -> float:
        """Not by table size, which would start a large table's field with no say."""
        if not self.field_gains or field.name in ("item", "user"):
            return 1.0
        return 0.5 if field.size < SMALL_FIELD else 0.8


class PairAttention(nn.Module):
    """A, as [..., attending, attended]."""

    def __init__(self, options: Options, names: tuple[str, ...]) -> None:
        super().__init__()
        width, count = options.pair_width, 1 if options.shared_projection else 3
        self.projections = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(count))
        prior = torch.zeros(len(names), len(names))
        for attending, attended, value in options.pair_prior:
            prior[names.index(attending), names.index(attended)] = value
        self.bias = nn.Parameter(prior) if options.pair_bias else None

    def forward(self, fields: Tensor, tracer: Tracer) -> Tensor:
        query, key = (self.projections[n % len(self.projections)](fields) for n in (0, 1))
        score: Tensor = query @ key.mT / fields.shape[-1] ** 0.5
        if self.bias is not None:
            score = score + tracer.record("pair bias", self.bias)
        itself = torch.eye(fields.shape[-2], dtype=torch.bool, device=fields.device)
        weight = score.masked_fill(itself, torch.finfo(score.dtype).min).softmax(-1)
        return tracer.heads("field attention", weight.unsqueeze(-3)).squeeze(-3)


class FieldGates(nn.Module):
    """The gates' logits, through each field in turn."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        width, self.temperature = options.pair_width, options.temperature
        self.weight = nn.Parameter(torch.randn(width, 2 * width) * 0.01)
        self.bias = nn.Parameter(torch.full((width,), starting_bias(options)))
        self.age = age_table(options, width)

    def forward(self, fields: Tensor, context: Tensor, age: Tensor) -> Tensor:
        logit = nn.functional.linear(torch.cat([fields, context], -1), self.weight, self.bias)
        if self.age is not None:
            logit = logit + nn.functional.embedding(age, self.age)[..., None, :]
        return logit.flatten(-2) / self.temperature


class GatedMixer(nn.Module):
    """From the fields e to u, what each takes from the others. Both are [..., fields, width]."""

    def __init__(self, options: Options, names: tuple[str, ...]) -> None:
        super().__init__()
        self.names = names
        self.attention, self.gates = PairAttention(options, names), FieldGates(options)

    def forward(self, fields: Tensor, age: Tensor, tracer: Tracer) -> Tensor:
        return self.mix(fields, self.attention(fields, tracer), age, tracer)

    def mix(self, fields: Tensor, weight: Tensor, age: Tensor, tracer: Tracer) -> Tensor:
        """u, under the attention `weight` [..., attending, attended]."""
        context: Tensor = weight @ self.attention.projections[-1](fields)
        logit = self.gates(fields.expand_as(context), context, age)
        return tracer.gates(logit, self.names).view_as(context) * context


class FieldAttention(FieldLayer):
    """The field layer: it projects the fields, mixes them and fuses the result."""

    feeds = "tower alone"  # beside a shorter path, training lets this one die

    def __init__(self, options: Options, names: tuple[str, ...], widths: list[int]) -> None:
        super().__init__()
        self.options, self.projection = options, Projection(widths, options.pair_width)
        self.mixer = GatedMixer(options, names)
        vectors = 2 * len(names) + 1 if options.fusion == "product" else 2 * len(names)
        self.width = vectors * options.pair_width

    def sites(self) -> list[AnySite]:
        names, width, initial = self.mixer.names, self.options.pair_width, self.options.gate_init
        sites: list[AnySite] = [SelfAttentionSite("", "field attention", fields=names)]
        sites += [GateSite(n, "gates", fields=(n,) * width, initial=initial) for n in names]
        return [*sites, BiasSite("", "pair bias")] if self.options.pair_bias else sites

    def groups(self) -> Groups:
        return {"attention": [self.mixer.attention], "gates": [self.mixer.gates]}

    def forward(
        self, fields: list[Tensor], pooled: Sequence[Tensor], age: Tensor, tracer: Tracer
    ) -> Tensor:
        projected = self.projection([*fields, *pooled])
        return self.fuse(projected, self.mixer(projected, age, tracer))

    def fuse(self, fields: Tensor, update: Tensor) -> Tensor:
        """All that the tower reads of the `fields` e and their `update` u."""
        fields = fields.expand_as(update)
        if self.options.fusion == "concat":
            return torch.cat([fields, update], -2).flatten(-2)
        return torch.cat([fields * update, fields, update.mean(-2, keepdim=True)], -2).flatten(-2)


class CanFields(Ranker):
    """A ranker in which the link between any two fields can be cut."""

    def projected(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The fields e of `batch` [cases, fields, width], and each case's bucket of age."""
        embedded, layer = self.embed(batch), cast(FieldAttention, self.fields)
        fields = self.embeddings.by_field(embedded.context.static, embedded.context.candidate)
        return layer.projection([*fields, *self.pool(embedded, Tracer())]), embedded.context.age

    def ablate(self, batch: Batch, site: Site) -> Tensor:
        """[cases, attending, attended]. A cut link's weight is zero; the others keep theirs."""
        (fields, age), layer = self.projected(batch), cast(FieldAttention, self.fields)
        weight, count, effects = layer.mixer.attention(fields, Tracer()), fields.shape[1], []
        for attending in range(count):
            cut = weight[:, None].repeat(1, count, 1, 1)
            cut[:, :, attending].diagonal(dim1=1, dim2=2).zero_()
            update = layer.mixer.mix(fields[:, None], cut, age[:, None], Tracer())
            logits = self.tower(layer.fuse(fields[:, None], update))[..., 0]
            effects.append(logits[:, attending, None] - logits)  # a link to itself is no cut
        return torch.stack(effects, 1)
