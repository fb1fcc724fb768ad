"""The optional layers between a ranker's fields and its tower, chosen by its architecture."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from canviz.architecture import Architecture
from canviz.data.schema import Schema
from canviz.model import Intervention
from canviz.nn.field_attention import GatedMixer, Mixed, fused
from canviz.nn.interactions import (
    CompressedInteractions,
    CrossNetwork,
    FactorisationMachine,
    FiBiNet,
    Projection,
)


@dataclass(frozen=True)
class Interacted:
    features: Tensor | None = None  # for the tower
    term: Tensor | None = None  # for the logit
    mixed: Mixed | None = None


class FieldLayer(nn.Module):
    """Called with each field's embedding, each pooled history, the age bucket and an edit."""

    width = 0  # of its features
    alone = False  # the tower reads nothing else


class FieldAttentionLayer(FieldLayer):
    alone = True  # beside a shorter path, training lets this one die

    def __init__(self, architecture: Architecture, schema: Schema, widths: list[int]) -> None:
        super().__init__()
        histories = [architecture.width] * len(schema.sequences)
        self.projection = Projection([*widths, *histories], architecture.pair_width)
        self.mixer: nn.Module = GatedMixer(architecture, schema.fields_and_histories)
        self.products = architecture.fusion == "product"
        self.width = (2 * self.projection.count + self.products) * architecture.pair_width

    def forward(
        self, fields: list[Tensor], histories: Sequence[Tensor], age: Tensor, edit: Intervention
    ) -> Interacted:
        projected = self.projection([*fields, *histories])
        mixed = self.mixer(projected, age, edit)
        return Interacted(fused(projected, mixed.update, self.products), mixed=mixed)


class WideLayer(FieldLayer):
    def __init__(self, architecture: Architecture, schema: Schema, widths: list[int]) -> None:
        super().__init__()
        histories, width = [architecture.width] * len(schema.sequences), architecture.pair_width
        self.projection = Projection([*widths, *histories], width)
        self.wide = (
            FactorisationMachine(self.projection.count, width)
            if architecture.kind == "deepfm"
            else CompressedInteractions(self.projection.count, width, architecture.cin)
        )

    def forward(
        self, fields: list[Tensor], histories: Sequence[Tensor], age: Tensor, edit: Intervention
    ) -> Interacted:
        return Interacted(term=self.wide(self.projection([*fields, *histories])))


class CrossLayer(FieldLayer):
    def __init__(self, architecture: Architecture, schema: Schema, widths: list[int]) -> None:
        super().__init__()
        self.width = sum(widths)
        self.cross = CrossNetwork(self.width)

    def forward(
        self, fields: list[Tensor], histories: Sequence[Tensor], age: Tensor, edit: Intervention
    ) -> Interacted:
        return Interacted(self.cross(torch.cat(fields, -1)))


class BilinearLayer(FieldLayer):
    def __init__(self, architecture: Architecture, schema: Schema, widths: list[int]) -> None:
        super().__init__()
        self.projection = Projection(widths, architecture.pair_width)
        self.pairs = FiBiNet(len(widths), architecture.pair_width)
        self.width = self.pairs.width

    def forward(
        self, fields: list[Tensor], histories: Sequence[Tensor], age: Tensor, edit: Intervention
    ) -> Interacted:
        return Interacted(self.pairs(self.projection(fields)))


_LAYERS = {
    "can-fields": FieldAttentionLayer,
    "deepfm": WideLayer,
    "xdeepfm": WideLayer,
    "dcn": CrossLayer,
    "fibinet": BilinearLayer,
}


def field_layer(architecture: Architecture, schema: Schema, widths: list[int]) -> FieldLayer | None:
    layer = _LAYERS.get(architecture.kind) or _LAYERS.get(architecture.base)
    return layer(architecture, schema, widths) if layer else None
