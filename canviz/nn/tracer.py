"""What a network reports to during one forward pass."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from canviz.capabilities import site_name
from canviz.model import Intervention, Interventions
from canviz.nn.gating import frozen
from canviz.nn.jagged import Jagged

_NO_CHANGE = Intervention()


@dataclass(frozen=True)
class Gating:
    """Gates that were computed together. The last axis runs through each site in turn."""

    sites: list[str]
    logit: Tensor
    value: Tensor


@dataclass(frozen=True)
class Tracer:
    """Applies `edit` and keeps each site's value. A pass has its own, so modules hold no state.

    A layer names a site by its `part`, within the sequence or other `scope` that it is run for.
    """

    edit: Interventions = field(default_factory=dict)
    wanted: Collection[str] = ()  # the sites to work out even though the score does not need them
    scope: str = ""
    values: dict[str, Tensor] = field(default_factory=dict)
    gatings: list[Gating] = field(default_factory=list)
    losses: list[Tensor] = field(default_factory=list)  # auxiliary ones, in training

    def within(self, scope: str) -> Tracer:
        """This tracer, for the layers of `scope`."""
        return replace(self, scope=scope)

    def wants(self, part: str) -> bool:
        """Whether `part` is to be read or changed."""
        name = site_name(self.scope, part)
        return name in self.wanted or name in self.edit

    def change(self, part: str) -> Intervention:
        """What is to be done to `part`."""
        return self.edit.get(site_name(self.scope, part), _NO_CHANGE)

    def record(self, part: str, value: Tensor) -> Tensor:
        """Keep `value` as that of `part`, and return it."""
        self.values[site_name(self.scope, part)] = value
        return value

    def attention(self, weight: Tensor, history: Jagged) -> Tensor:
        """The candidate's attention `weight` over `history`, changed as asked."""
        even = self.change("attention").even
        return self.record("attention", history.evened(weight) if even else weight)

    def heads(self, part: str, weight: Tensor) -> Tensor:
        """The self-attention `weight` [cases, heads, queries, keys] of `part`, changed as asked."""
        if (head := self.change(part).shut_head) is not None:
            weight = weight.index_fill(1, torch.tensor(head, device=weight.device), 0)
        return self.record(part, weight)

    def gates(self, logit: Tensor, scopes: Sequence[str] = ()) -> Tensor:
        """The sigmoid of `logit`, changed as asked. It may hold several `scopes`' gates in turn."""
        sites = [site_name(scope, "gates") for scope in scopes or [self.scope]]
        if not any(site in self.edit for site in sites):
            value = logit.sigmoid()
        else:
            changes = [self.edit.get(site, _NO_CHANGE) for site in sites]
            width = logit.shape[-1] // len(sites)
            scale = logit.new_tensor([(c.temperature, c.bias_shift) for c in changes])
            temperature, shift = scale.repeat_interleave(width, 0).T.contiguous()
            logit = torch.addcdiv(shift, logit, temperature)
            levels = tuple(level for c in changes for level in c.frozen or [torch.nan] * width)
            value = frozen(logit.sigmoid(), levels if any(c.frozen for c in changes) else ())
        self.gatings.append(Gating(sites, logit, value))
        return value
