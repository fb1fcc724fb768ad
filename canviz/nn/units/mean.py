"""The mean of the history."""

import torch
from torch import Tensor, nn

from canviz.architecture import Architecture
from canviz.model import Intervention
from canviz.nn.units.base import Read, Reading, SeparableUnit, Stream


class MeanUnit(SeparableUnit):
    def __init__(self, architecture: Architecture, limit: int) -> None:
        super().__init__()
        self.width, self.feature_width = architecture.width, 2 * architecture.width
        self.fallback = nn.Parameter(torch.zeros(self.width))

    def forward(self, candidate: Tensor, stream: Stream, age: Tensor, edit: Intervention) -> Read:
        share = 1 / stream.length.clamp(min=1).to(candidate.dtype)
        mean = stream.sum(stream.behaviour[:, : self.width]) * share[:, None]
        return Read(stream.unless_empty(mean, self.fallback), stream.spread(share))

    def read_across(self, candidate: Tensor, behaviour: Tensor, age: Tensor) -> Reading:
        return Reading(behaviour[..., : self.width], behaviour.new_zeros(behaviour.shape[:-1]))

    def pool_subsets(self, reading: Reading, keep: Tensor) -> Tensor:
        weight = keep.to(reading.value.dtype)
        count = weight.sum(-1, keepdim=True)
        return torch.where(count > 0, weight @ reading.value / count.clamp(min=1), self.fallback)
