"""Layers in which fields meet, each from its paper. Fields are [..., fields, width]."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

CROSS_LAYERS = 2
SQUEEZE = 3


class Projection(nn.Module):
    """Brings fields of any width to one."""

    def __init__(self, widths: Sequence[int], width: int) -> None:
        super().__init__()
        self.count = len(widths)
        self.maps = nn.ModuleList(
            nn.Identity() if own == width else nn.Linear(own, width, bias=False) for own in widths
        )

    def forward(self, fields: Sequence[Tensor]) -> Tensor:
        projected = (project(field) for project, field in zip(self.maps, fields, strict=True))
        return torch.stack(torch.broadcast_tensors(*projected), -2)


class FactorisationMachine(nn.Module):
    """DeepFM's wide part (Guo et al., IJCAI 2017): a term to add to the logit."""

    def __init__(self, fields: int, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(fields * width, 1, bias=False)

    def forward(self, fields: Tensor) -> Tensor:
        pairs = (fields.sum(-2).square() - fields.square().sum(-2)).sum(-1) / 2
        term: Tensor = self.linear(fields.flatten(-2))[..., 0] + pairs
        return term


class CompressedInteractions(nn.Module):
    """xDeepFM's linear part and CIN (Lian et al., KDD 2018): a term to add to the logit."""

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


class CrossNetwork(nn.Module):
    """DCN's cross layers (Wang et al., 2017): x <- x0 (w . x) + b + x."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.randn(CROSS_LAYERS, width) / width**0.5)
        self.biases = nn.Parameter(torch.zeros(CROSS_LAYERS, width))

    def forward(self, first: Tensor) -> Tensor:
        crossed = first
        for layer in range(CROSS_LAYERS):
            crossed = (
                first * (crossed @ self.weights[layer])[..., None] + self.biases[layer] + crossed
            )
        return crossed


class FiBiNet(nn.Module):
    """Bilinear products of every pair of fields, as they are and as a SENET reweighs them
    (Huang et al., RecSys 2019, with a matrix for each field)."""

    def __init__(self, fields: int, width: int) -> None:
        super().__init__()
        self.width = fields * (fields - 1) * width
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
