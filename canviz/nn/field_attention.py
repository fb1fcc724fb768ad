"""The field layer of `can-fields`: gated attention between fields, and its static form."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from canviz.architecture import Architecture
from canviz.model import Intervention
from canviz.nn.gating import Gating, age_table, gating, starting_bias


@dataclass(frozen=True)
class Mixed:
    update: Tensor  # [..., fields, width]: u, what each field takes from the others
    attention: Tensor | None = None  # [..., attending, attended]
    gates: Gating | None = None  # [..., fields x width]


class PairAttention(nn.Module):
    def __init__(self, architecture: Architecture, names: tuple[str, ...]) -> None:
        super().__init__()
        width, shared = architecture.pair_width, architecture.shared_projection
        self.projections = nn.ModuleList(
            nn.Linear(width, width, bias=False) for _ in range(1 if shared else 3)
        )
        prior = torch.zeros(len(names), len(names))
        for attending, attended, value in architecture.pair_prior:
            prior[names.index(attending), names.index(attended)] = value
        self.bias = nn.Parameter(prior) if architecture.pair_bias else None

    def values(self, fields: Tensor) -> Tensor:
        values: Tensor = self.projections[-1](fields)
        return values

    def forward(self, fields: Tensor) -> Tensor:
        query, key = (self.projections[n % len(self.projections)](fields) for n in (0, 1))
        score: Tensor = query @ key.mT / fields.shape[-1] ** 0.5
        if self.bias is not None:
            score = score + self.bias
        own = torch.eye(fields.shape[-2], dtype=torch.bool, device=fields.device)
        return score.masked_fill(own, torch.finfo(score.dtype).min).softmax(-1)


class FieldGates(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, self.temperature = architecture.pair_width, architecture.temperature
        self.weight = nn.Parameter(torch.randn(width, 2 * width) * 0.01)
        self.bias = nn.Parameter(torch.full((width,), starting_bias(architecture)))
        self.age = age_table(architecture, width)

    def forward(self, fields: Tensor, context: Tensor, age: Tensor) -> Tensor:
        logit = nn.functional.linear(torch.cat([fields, context], -1), self.weight, self.bias)
        if self.age is not None:
            logit = logit + nn.functional.embedding(age, self.age)[..., None, :]
        return logit.flatten(-2) / self.temperature


class GatedMixer(nn.Module):
    def __init__(self, architecture: Architecture, names: tuple[str, ...]) -> None:
        super().__init__()
        self.attention = PairAttention(architecture, names)
        self.gates = FieldGates(architecture)

    def forward(self, fields: Tensor, age: Tensor, edit: Intervention) -> Mixed:
        return self.mix(fields, self.attention(fields), age, edit)

    def mix(self, fields: Tensor, attention: Tensor, age: Tensor, edit: Intervention) -> Mixed:
        context = attention @ self.attention.values(fields)
        gates = gating(self.gates(fields.expand_as(context), context, age), edit)
        return Mixed(gates.value.view_as(context) * context, attention, gates)


class StaticMixer(nn.Module):
    """One learned weight for each pair of fields, in place of the attention and the gates."""

    def __init__(self, mixer: GatedMixer, table: Tensor) -> None:
        super().__init__()
        self.values = mixer.attention.projections[-1]
        self.table = nn.Parameter(table)

    def forward(self, fields: Tensor, age: Tensor, edit: Intervention) -> Mixed:
        return Mixed(self.table @ self.values(fields))


def fused(fields: Tensor, update: Tensor, products: bool) -> Tensor:
    """All that the tower reads."""
    fields = fields.expand_as(update)
    parts = (
        [fields * update, fields, update.mean(-2, keepdim=True)] if products else [fields, update]
    )
    return torch.cat(parts, -2).flatten(-2)
