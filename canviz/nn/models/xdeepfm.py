"""`xdeepfm`: `deepfm`, with a Compressed Interaction Network instead (Lian et al., KDD 2018)."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from canviz.data.schema import Schema
from canviz.nn.models import deepfm
from canviz.nn.ranker import Ranker

FeatureMaps = Annotated[int, Field(ge=1, le=4_096)]


class Options(deepfm.Options):
    """`cin` is the number of feature maps in each layer."""

    cin: tuple[FeatureMaps, ...] = Field(default=(32, 32), min_length=1, max_length=4)

    def build(self, schema: Schema) -> Ranker:
        wide = partial(CompressedInteractions, sizes=self.cin)
        return self._with_wide_part("Compressed interactions and tower", schema, wide)


class CompressedInteractions(nn.Module):
    """The linear part and the CIN."""

    def __init__(self, fields: int, width: int, sizes: Sequence[int]) -> None:
        super().__init__()
        self.linear = nn.Linear(fields * width, 1, bias=False)
        self.layers = nn.ModuleList(
            nn.Linear(before * fields, after, bias=False)
            for before, after in pairwise((fields, *sizes))
        )
        self.out = nn.Linear(sum(sizes), 1, bias=False)

    def forward(self, fields: Tensor) -> Tensor:
        first = maps = fields.mT
        pooled = []
        for layer in list(self.layers)[:-1]:
            maps = layer((maps[..., :, None] * first[..., None, :]).flatten(-2))
            pooled.append(maps.sum(-2))
        # The last maps are only summed over the width, and that can be done first.
        pooled.append(self.layers[-1]((maps.mT @ first).flatten(-2)))
        term: Tensor = self.linear(fields.flatten(-2)) + self.out(torch.cat(pooled, -1))
        return term[..., 0]
