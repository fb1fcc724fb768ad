"""The unit of `can` and `din` (Zhou et al., KDD 2018).

With x = [t, b, t * b, t - b] and W = [Wt, Wb, Wp, Wd], x is never built:

    W x = (Wt + Wd) t + (Wb - Wd) b + Wp (t * b)

Every gate head shares that one product.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from canviz.architecture import Architecture
from canviz.model import UNCHANGED, Intervention
from canviz.nn.activations import activation
from canviz.nn.gating import age_table, gating, starting_bias
from canviz.nn.units.base import Read, Reading, SeparableUnit, Stream


class FirstLayer(nn.Linear):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__(4 * architecture.width, architecture.hidden)

    def parts(self) -> tuple[Tensor, Tensor, Tensor]:
        """[width, hidden] each: on the candidate, on the behaviour, and on their product."""
        on_t, on_b, on_product, on_difference = self.weight.T.chunk(4)
        return on_t + on_difference, on_b - on_difference, on_product

    def packed(self, candidate: Tensor, stream: Stream, product: Tensor) -> Tensor:
        on_candidate, on_behaviour, on_product = self.parts()
        hidden = stream.spread(torch.addmm(self.bias, candidate, on_candidate))
        return hidden.addmm_(stream.behaviour, on_behaviour).addmm_(product, on_product)

    def across(self, candidate: Tensor, behaviour: Tensor, product: Tensor) -> Tensor:
        on_candidate, on_behaviour, on_product = self.parts()
        of_candidate = torch.addmm(self.bias, candidate, on_candidate)[:, None]
        return product @ on_product + behaviour @ on_behaviour + of_candidate

    def folded(self, behaviour: Tensor) -> Tensor:
        """With one history built in: a matrix for [candidate, 1]."""
        on_candidate, on_behaviour, on_product = self.parts()
        weight = torch.addcmul(on_candidate[:, None], behaviour.T[:, :, None], on_product[:, None])
        return torch.cat([weight, torch.addmm(self.bias, behaviour, on_behaviour)[None]]).flatten(1)


class AttentionNet(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.first = FirstLayer(architecture)
        self.last = nn.Linear(architecture.hidden, 1)


class GateNet(nn.Module):
    """The heads side by side: head h owns the h-th block of hidden units and of gates."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, hidden, heads = architecture.width, architecture.hidden, architecture.heads
        self.temperature = architecture.temperature
        self.first = FirstLayer(architecture)
        self.last_weight = nn.Parameter(torch.randn(heads, width // heads, hidden // heads) * 0.01)
        self.last_bias = nn.Parameter(torch.full((width,), starting_bias(architecture)))
        self.age = age_table(architecture, width)

    def logits(self, hidden: Tensor, age: Tensor) -> Tensor:
        heads, _, each = self.last_weight.shape
        by_head = hidden.reshape(-1, heads, each).transpose(0, 1)
        bias = self.last_bias.view(heads, 1, -1) / self.temperature
        logit = torch.baddbmm(bias, by_head, self.last_weight.mT / self.temperature)
        logit = logit.transpose(0, 1).reshape(*hidden.shape[:-1], len(self.last_bias))
        if self.age is None:
            return logit
        return logit + nn.functional.embedding(age, self.age / self.temperature)


class AttentionUnit(SeparableUnit):
    def __init__(self, architecture: Architecture, limit: int) -> None:
        super().__init__()
        width, hidden, gated = architecture.width, architecture.hidden, architecture.kind == "can"
        self.normalised, self.residual = architecture.softmax, architecture.residual
        self.feature_width, self._hidden = 2 * width, hidden
        self.fallback = nn.Parameter(torch.zeros(width))
        self.positions = nn.Parameter(torch.zeros(limit, width)) if architecture.positions else None
        self.attention = AttentionNet(architecture)
        self.gates = GateNet(architecture) if gated else None
        self.activation = activation(architecture.activation, hidden * (1 + gated))

    def place(self, items: Tensor, position: Tensor) -> Tensor:
        if self.positions is None:
            return items
        rows = position.clamp(max=len(self.positions) - 1).flatten()
        return items + self.positions.index_select(0, rows).view_as(items)

    def features(self, candidate: Tensor, output: Tensor) -> list[Tensor]:
        return [output + candidate if self.residual else output, candidate * output]

    def forward(self, candidate: Tensor, stream: Stream, age: Tensor, edit: Intervention) -> Read:
        product = stream.spread(candidate) * stream.behaviour
        hidden = [layer.packed(candidate, stream, product) for layer in self._first_layers]
        reading = self._finish(hidden, stream.behaviour, stream.spread(age), edit)
        attention = stream.softmax(reading.score) if self.normalised else reading.score
        attention = stream.under(attention, edit)
        output = stream.unless_empty(stream.sum(reading.value, attention), self.fallback)
        return Read(output, attention, reading)

    def read_across(self, candidate: Tensor, behaviour: Tensor, age: Tensor) -> Reading:
        product = candidate[:, None] * behaviour
        hidden = [layer.across(candidate, behaviour, product) for layer in self._first_layers]
        return self._finish(hidden, behaviour, age[:, None])

    def against(self, behaviour: Tensor, age: Tensor) -> Callable[[Tensor], Reading]:
        folded = [layer.folded(behaviour) for layer in self._first_layers]

        def read(candidates: Tensor) -> Reading:
            with_one = nn.functional.pad(candidates, (0, 1), value=1)
            shape = candidates.shape[0], behaviour.shape[0], self._hidden
            return self._finish([(with_one @ f).view(shape) for f in folded], behaviour, age)

        return read

    def pool_subsets(self, reading: Reading, keep: Tensor) -> Tensor:
        score = reading.score[..., None, :]
        if self.normalised:
            # A softmax per subset, as shared exponentials underflow once the top score is hidden.
            attention = torch.where(keep, score, torch.finfo(score.dtype).min).softmax(-1)
        else:
            attention = score * keep
        return torch.where(keep.any(-1, keepdim=True), attention @ reading.value, self.fallback)

    @property
    def _first_layers(self) -> list[FirstLayer]:
        return [net.first for net in (self.attention, self.gates) if net is not None]

    def _finish(
        self, hidden: list[Tensor], behaviour: Tensor, age: Tensor, edit: Intervention = UNCHANGED
    ) -> Reading:
        size = self._hidden
        fired = [self.activation(h, slice(n * size, (n + 1) * size)) for n, h in enumerate(hidden)]
        score = fired[0] @ self.attention.last.weight[0] + self.attention.last.bias
        if self.gates is None:
            return Reading(behaviour, score, None, tuple(fired))
        gates = gating(self.gates.logits(fired[1], age), edit)
        return Reading(gates.value * behaviour, score, gates, tuple(fired))
