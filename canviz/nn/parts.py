"""The two sorts of part that a model supplies: sequence encoders, and a field layer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from canviz.capabilities import AnySite
from canviz.nn.embeddings import look_up
from canviz.nn.jagged import Jagged
from canviz.nn.tracer import Tracer

Groups = dict[str, list[nn.Module | Tensor | None]]
"""Parameters that learn as "embeddings", "attention" or "gates". Any others learn as the tower."""


class Encoder(nn.Module, ABC):
    """Pools one behaviour sequence into a vector of `width`. An empty one gives `fallback`."""

    positions: Tensor | None  # [limit, width], if the encoder learns them
    closes_gaps = False  # hiding a behaviour moves the others up
    stepwise = False  # it loops over the behaviours, so is quickest on large batches

    def __init__(self, width: int, positions: int = 0) -> None:
        super().__init__()
        self.feature_width = 2 * width
        self.fallback = nn.Parameter(torch.zeros(width)) if width else torch.zeros(0)
        self.positions = nn.Parameter(torch.zeros(positions, width)) if positions else None

    @abstractmethod
    def forward(self, candidate: Tensor, history: Jagged, age: Tensor, tracer: Tracer) -> Tensor:
        """[cases, width]. `age` [cases] is a bucket of how stale the features are."""

    def sites(self, scope: str, sequence: int) -> list[AnySite]:
        """What it reports to a tracer, as the encoder of the `sequence` called `scope`."""
        return []

    def groups(self) -> Groups:
        return {"embeddings": [self.fallback, self.positions]}

    def place(self, items: Tensor, position: Tensor) -> Tensor:
        """The vectors `items` as behaviours, each at its `position` back from the newest."""
        if self.positions is None:
            return items
        return items + look_up(self.positions, position.clamp(max=len(self.positions) - 1))

    def features(self, candidate: Tensor, pooled: Tensor) -> list[Tensor]:
        """What the tower reads of the `pooled` sequence: `feature_width` numbers in all."""
        return [pooled, candidate * pooled]


class PaddedEncoder(Encoder):
    """Can also run on padded tensors with no loop that depends on the data, so can be exported."""

    @abstractmethod
    def padded(self, candidate: Tensor, behaviours: Tensor, keep: Tensor, age: Tensor) -> Tensor:
        """[cases, width], from `behaviours` [cases, length, width] of which `keep` are real."""


@dataclass(frozen=True)
class Tokens:
    """What an encoder makes of each behaviour alone."""

    value: Tensor  # [..., behaviours, width]: what it adds, before attention
    score: Tensor | None = None  # [..., behaviours], before any softmax


class SeparableEncoder(PaddedEncoder):
    """Reads each behaviour alone, so one reading serves every subset of a history."""

    @abstractmethod
    def per_token(self, candidate: Tensor, behaviours: Tensor, age: Tensor) -> Tokens:
        """`candidate` [cases, width] against `behaviours` [cases or 1, length, width]."""

    @abstractmethod
    def pool_subsets(self, tokens: Tokens, keep: Tensor) -> Tensor:
        """[..., subsets, width], from the `tokens` in `keep` [..., subsets, length]."""

    def against(self, behaviours: Tensor, age: Tensor) -> Callable[[Tensor], Tokens]:
        """`per_token` for one history of `behaviours`, with the user's side of the work done."""
        return lambda candidates: self.per_token(candidates, behaviours[None], age)

    def padded(self, candidate: Tensor, behaviours: Tensor, keep: Tensor, age: Tensor) -> Tensor:
        return self.pool_subsets(self.per_token(candidate, behaviours, age), keep[:, None])[:, 0]


class FieldLayer(nn.Module, ABC):
    """Where the fields meet. `feeds` says where its output goes."""

    feeds: Literal["tower", "tower alone", "logit"] = "tower"
    width = 0  # of what it gives the tower

    @abstractmethod
    def forward(
        self, fields: list[Tensor], pooled: Sequence[Tensor], age: Tensor, tracer: Tracer
    ) -> Tensor:
        """From each of the `fields`' embeddings and each `pooled` sequence."""

    def sites(self) -> list[AnySite]:
        """What it reports to a tracer."""
        return []

    def groups(self) -> Groups:
        return {}


class Projection(nn.Module):
    """Brings fields of any `widths` to one `width`, as [..., fields, width]."""

    def __init__(self, widths: Sequence[int], width: int) -> None:
        super().__init__()
        self.maps = nn.ModuleList(
            nn.Identity() if given == width else nn.Linear(given, width, bias=False)
            for given in widths
        )

    def forward(self, fields: Sequence[Tensor]) -> Tensor:
        projected = (project(field) for project, field in zip(self.maps, fields, strict=True))
        return torch.stack(torch.broadcast_tensors(*projected), -2)
