"""What every model is: embeddings, an encoder for each sequence, perhaps a field layer, a tower."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from canviz.capabilities import AnySite, Capabilities, EmbeddingSite, HiddenSite, OutputSite, Site
from canviz.data.batch import Batch
from canviz.data.schema import Schema
from canviz.nn.activations import activation
from canviz.nn.embeddings import Embeddings
from canviz.nn.gating import age_bucket
from canviz.nn.jagged import Jagged
from canviz.nn.options import ModelOptions
from canviz.nn.parts import Encoder, FieldLayer, Groups, PaddedEncoder, SeparableEncoder
from canviz.nn.tracer import Tracer


@dataclass(frozen=True)
class Context:
    """All of a case but its history. The leading axes broadcast with the pooled sequences'."""

    static: Tensor  # [..., static width]
    candidate: Tensor  # [..., item vector]
    age: Tensor  # [...]: a bucket of how stale the features are

    def for_subsets(self) -> Context:
        """With a second axis, of size 1."""
        return Context(self.static[:, None], self.candidate[:, None], self.age[:, None])


@dataclass(frozen=True)
class Embedded:
    """A batch, after its embeddings are looked up."""

    context: Context
    histories: list[Jagged]


class Ranker(nn.Module):
    """Each sequence has one of `encoders`, and may have one of `branches`, which are not traced."""

    loss_weight = 1.0

    def __init__(
        self,
        description: str,
        schema: Schema,
        options: ModelOptions,
        embeddings: Embeddings,
        encoders: Sequence[Encoder],
        branches: Sequence[Encoder] = (),
        fields: FieldLayer | None = None,
    ) -> None:
        super().__init__()
        self.description, self.options, self.embeddings = description, options, embeddings
        self.scopes = [sequence.name for sequence in schema.sequences]
        self.encoders, self.branches = list(encoders), list(branches)
        self.sequences = nn.ModuleList([*encoders, *branches])
        self.fields = fields
        inputs = sum(embeddings.static_layout.values()) + options.width
        inputs += sum(encoder.feature_width for encoder in (*encoders, *branches))
        if fields:
            inputs = fields.width if fields.feeds == "tower alone" else fields.width + inputs
        layers: list[nn.Module] = []
        for before, after in pairwise((inputs, *options.tower)):
            layers += [nn.Linear(before, after), activation(options.activation, after)]
        self.tower = nn.Sequential(*layers, nn.Linear(options.tower[-1], 1))
        self.second: Ranker | None = None  # for a second target, on the same embeddings

    @cached_property
    def capabilities(self) -> Capabilities:
        """Its account of itself, gathered from its parts."""
        parts = [*self.encoders, *self.branches]
        closes_gaps = any(encoder.closes_gaps for encoder in parts)
        return Capabilities(
            kind=self.options.kind,
            description=self.description,
            sites=tuple(self.sites()),
            built_in=True,
            separable=all(isinstance(encoder, SeparableEncoder) for encoder in parts),
            exportable=all(isinstance(encoder, PaddedEncoder) for encoder in parts),
            hiding="closes up the history around a hidden behaviour" if closes_gaps else "",
        )

    def sites(self) -> list[AnySite]:
        """All that a tracer can read."""
        tower = HiddenSite("", "tower", width=sum(self.options.tower), rate="learning_rate")
        sites: list[AnySite] = [tower]
        for number, (scope, encoder) in enumerate(zip(self.scopes, self.encoders, strict=True)):
            sites += [EmbeddingSite(scope, "embeddings", number), *encoder.sites(scope, number)]
        if self.fields:
            sites += self.fields.sites()
        if self.second:
            sites.append(OutputSite("", "second target"))
        return sites

    def parameter_groups(self) -> dict[str, str]:
        """By its name, each parameter's group: "embeddings", "attention", "gates" or "tower"."""
        declared: list[Groups] = [{"embeddings": [self.embeddings]}]
        declared += [m.groups() for m in self.modules() if isinstance(m, Encoder | FieldLayer)]
        group_of = {
            id(parameter): group
            for groups in declared
            for group, parts in groups.items()
            for part in parts
            for parameter in (part.parameters() if isinstance(part, nn.Module) else [part])
        }
        return {name: group_of.get(id(p), "tower") for name, p in self.named_parameters()}

    def forward(self, batch: Batch, tracer: Tracer | None = None) -> Tensor:
        """The logits [cases] of `batch`."""
        return self.run(self.embed(batch), tracer)

    def embed(self, batch: Batch) -> Embedded:
        """The vectors that `batch` looks up."""
        embeddings, tensor = self.embeddings, self.embeddings.tensor
        wanted = [batch.candidate, *(history.item for history in batch.histories)]
        # Each distinct item is put together from its fields once.
        index, distinct = pd.factorize(np.concatenate(wanted))
        table = embeddings.items(batch.items, distinct)
        candidate, *items = tensor(index).split([len(rows) for rows in wanted])
        of_behaviours = table[:, : embeddings.behaviour_width].contiguous()
        histories = [
            Jagged(
                encoder.place(of_behaviours.index_select(0, rows), tensor(history.position)),
                tensor(history.batch_index),
                len(batch),
                tensor(history.time),
            )
            for encoder, rows, history in zip(self.encoders, items, batch.histories, strict=True)
        ]
        static = embeddings.static(batch.fields, batch.items, batch.candidate)
        age = age_bucket(tensor(np.zeros(len(batch), np.float32) + batch.age))
        return Embedded(Context(static, table.index_select(0, candidate), age), histories)

    def run(self, embedded: Embedded, tracer: Tracer | None = None) -> Tensor:
        """The logits [cases], from the `embedded` cases."""
        return self.decide(embedded.context, self.pool(embedded, tracer or Tracer()), tracer)

    def pool(self, embedded: Embedded, tracer: Tracer) -> list[Tensor]:
        """[cases, width] from each encoder, then from each branch."""
        candidate, age, pooled = embedded.context.candidate, embedded.context.age, []
        for scope, encoder, history in zip(
            self.scopes, self.encoders, embedded.histories, strict=True
        ):
            scoped = tracer.within(scope)
            scoped.record("embeddings", history.vectors)
            pooled.append(encoder(candidate, history, age, scoped))
        for branch, history in zip(self.branches, embedded.histories, strict=False):
            pooled.append(branch(candidate, history, age, Tracer()))
        return pooled

    def cross(
        self, context: Context, pooled: Sequence[Tensor], tracer: Tracer | None = None
    ) -> Tensor | None:
        """The field layer's output, if there is one."""
        if self.fields is None:
            return None
        fields = self.embeddings.by_field(context.static, context.candidate)
        crossed: Tensor = self.fields(fields, pooled, context.age, tracer or Tracer())
        return crossed

    def decide(
        self, context: Context, pooled: Sequence[Tensor], tracer: Tracer | None = None
    ) -> Tensor:
        """The logits, from the `pooled` sequences and the rest of each case."""
        crossed = self.cross(context, pooled, tracer)
        values, hidden = self.tower_input(context, pooled, crossed), []
        for layer in self.tower:
            values = layer(values)
            if tracer and tracer.wants("tower") and not isinstance(layer, nn.Linear):
                hidden.append(values)
        if tracer and hidden:
            tracer.record("tower", torch.cat(hidden, -1))
        if self.fields and crossed is not None and self.fields.feeds == "logit":
            return values[..., 0] + crossed
        return values[..., 0]

    def tower_input(
        self, context: Context, pooled: Sequence[Tensor], crossed: Tensor | None
    ) -> Tensor:
        """All that the tower reads. The encoders' features come last, after the candidate."""
        parts = [context.static]
        if self.fields and crossed is not None and self.fields.feeds != "logit":
            if self.fields.feeds == "tower alone":
                return crossed
            parts.append(crossed)
        candidate, count = context.candidate[..., : self.options.width], len(self.encoders)
        features = [
            encoder.features(candidate, output)
            for encoder, output in zip((*self.encoders, *self.branches), pooled, strict=True)
        ]
        parts += chain(*features[count:], [candidate], *features[:count])
        parts = [part for part in parts if part.shape[-1]]
        leading = torch.broadcast_shapes(*(part.shape[:-1] for part in parts))
        return torch.cat([part.expand(*leading, -1) for part in parts], -1)

    def ablate(self, batch: Batch, site: Site) -> Tensor:
        """As `BuiltInModel.ablate`. A model that declares such a site overrides this."""
        raise ValueError(f"{site.name} has no entries that can be taken out one at a time")
