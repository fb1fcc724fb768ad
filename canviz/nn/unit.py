"""The unit that reads one behaviour sequence, for `can`, `din` and `pool`.

With x = [t, b, t * b, t - b] and W = [Wt, Wb, Wp, Wd], x is never built:

    W x = (Wt + Wd) t + (Wb - Wd) b + Wp (t * b)

The attention net and every gate head share that one product.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from canviz.architecture import Architecture
from canviz.model import Intervention
from canviz.nn.dice import activation


@dataclass(frozen=True)
class Reading:
    """What the unit makes of each behaviour alone. Leading axes: [behaviours], or
    [candidates, behaviours] from `read_for_many`."""

    behaviour: Tensor  # [..., width], position included
    score: Tensor  # [...], before any softmax
    hidden: Tensor | None = None  # [..., attention units then gate units]
    gate_logit: Tensor | None = None  # [..., width], after the temperature
    gate: Tensor | None = None  # [..., width]

    @property
    def value(self) -> Tensor:
        return self.behaviour if self.gate is None else self.gate * self.behaviour

    def under(self, edit: Intervention) -> "Reading":
        if self.gate_logit is None or (edit.temperature, edit.bias_shift) == (1, 0):
            return self
        logit = self.gate_logit / edit.temperature + edit.bias_shift
        return replace(self, gate_logit=logit, gate=logit.sigmoid())


class AttentionNet(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.first = nn.Linear(4 * architecture.width, architecture.hidden)
        self.last = nn.Linear(architecture.hidden, 1)


class GateNet(nn.Module):
    """The heads side by side: head h owns the h-th block of hidden units and of gates."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, hidden, heads = architecture.width, architecture.hidden, architecture.heads
        self.first = nn.Linear(4 * width, hidden)
        self.last_weight = nn.Parameter(torch.randn(heads, width // heads, hidden // heads) * 0.01)
        # Small weights alone would start every gate at 0.5.
        start = math.log(architecture.gate_init / (1 - architecture.gate_init))
        self.last_bias = nn.Parameter(torch.full((width,), start * architecture.temperature))


class SequenceUnit(nn.Module):
    def __init__(self, architecture: Architecture, limit: int) -> None:
        super().__init__()
        self.architecture = architecture
        width, attends = architecture.width, architecture.has_attention
        self.fallback = nn.Parameter(torch.zeros(width))
        self.positions = (
            nn.Parameter(torch.zeros(limit, width)) if architecture.positions and attends else None
        )
        self.attention = AttentionNet(architecture) if attends else None
        self.gates = GateNet(architecture) if architecture.has_gates else None
        units = architecture.hidden * (attends + architecture.has_gates)
        self.activation = activation(architecture.activation, units)

    def place(self, items: Tensor, position: Tensor) -> Tensor:
        """Item embeddings to behaviour embeddings."""
        if self.positions is None:
            return items
        return items + self.positions.index_select(0, position.clamp(max=len(self.positions) - 1))

    def read(self, candidate: Tensor, behaviour: Tensor, owner: Tensor) -> Reading:
        """Each behaviour against the candidate [cases, width] of the case that owns it."""
        if self.attention is None:
            return Reading(behaviour, behaviour.new_zeros(len(behaviour)))
        on_candidate, on_behaviour, on_product, bias = self._first_layer()
        hidden = torch.addmm(bias, candidate, on_candidate).index_select(0, owner)
        hidden.addmm_(behaviour, on_behaviour)
        hidden.addmm_(candidate.index_select(0, owner) * behaviour, on_product)
        return self._last_layer(hidden, behaviour)

    def fold_history(self, behaviour: Tensor) -> Tensor | None:
        """The first layer with one history built in, as a matrix for [candidate, 1]."""
        if self.attention is None:
            return None
        on_candidate, on_behaviour, on_product, bias = self._first_layer()
        weight = torch.addcmul(on_candidate[:, None], behaviour.T[:, :, None], on_product[:, None])
        return torch.cat([weight, torch.addmm(bias, behaviour, on_behaviour)[None]]).flatten(1)

    def read_for_many(
        self, candidates: Tensor, behaviour: Tensor, folded: Tensor | None
    ) -> Reading:
        """One history against every candidate, given its `fold_history`."""
        if folded is None or not len(behaviour):
            return Reading(behaviour, behaviour.new_zeros(len(candidates), len(behaviour)))
        hidden = nn.functional.pad(candidates, (0, 1), value=1) @ folded
        return self._last_layer(hidden.view(len(candidates), len(behaviour), -1), behaviour)

    def weigh(self, score: Tensor, owner: Tensor, cases: int) -> Tensor:
        """Scores to attention, normalised within each case."""
        if not self.architecture.normalised:
            return score
        wide = score.to(torch.promote_types(score.dtype, torch.float32))
        peak = wide.new_zeros(cases).scatter_reduce(
            0, owner, wide.detach(), "amax", include_self=False
        )
        weight = (wide - peak.index_select(0, owner)).exp()
        total = weight.new_zeros(cases).index_add(0, owner, weight)
        return (weight / total.index_select(0, owner)).to(score.dtype)

    def pool(self, value: Tensor, attention: Tensor, owner: Tensor, cases: int) -> Tensor:
        """[cases, width]"""
        length = torch.bincount(owner, minlength=cases)
        summed = nn.functional.embedding_bag(
            torch.arange(len(owner), device=owner.device),
            value,
            length.cumsum(0) - length,
            mode="sum",
            per_sample_weights=attention,
        )
        return torch.where(length[:, None] > 0, summed, self.fallback)

    def pool_subsets(self, reading: Reading, keep: Tensor) -> Tensor:
        """[..., subsets, width] for one history, of which `keep` [subsets, behaviours] stay."""
        score = reading.score[..., None, :]
        if self.architecture.normalised:
            # A softmax per subset, as shared exponentials underflow once the top score is hidden.
            attention = torch.where(keep, score, torch.finfo(score.dtype).min).softmax(-1)
        else:
            attention = score * keep
        return torch.where(keep.any(1, keepdim=True), attention @ reading.value, self.fallback)

    def _first_layer(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        layers = [net.first for net in (self.attention, self.gates) if net is not None]
        on_t, on_b, on_product, on_difference = torch.cat([f.weight for f in layers]).T.chunk(4)
        bias = torch.cat([layer.bias for layer in layers])
        return on_t + on_difference, on_b - on_difference, on_product, bias

    def _last_layer(self, hidden: Tensor, behaviour: Tensor) -> Reading:
        assert self.attention is not None
        hidden = self.activation(hidden)
        last = self.attention.last
        if self.gates is None:
            return Reading(behaviour, last(hidden).squeeze(-1), hidden)
        temperature = self.architecture.temperature
        weight = torch.block_diag(last.weight, *(self.gates.last_weight / temperature))
        bias = torch.cat([last.bias, self.gates.last_bias / temperature])
        score, logit = nn.functional.linear(hidden, weight, bias).split([1, len(bias) - 1], -1)
        logit = logit.contiguous()
        return Reading(behaviour, score.squeeze(-1), hidden, logit, logit.sigmoid())
