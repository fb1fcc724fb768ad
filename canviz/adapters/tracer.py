"""Applying interventions to a user's module, and keeping its sites' values, during one pass."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from canviz.adapters.axes import take
from canviz.adapters.hooks import AttentionHook, GateHook, Gating, LookupHook, Weights
from canviz.adapters.inputs import FeedBatch
from canviz.adapters.places import Place
from canviz.adapters.watcher import Handler, Seen
from canviz.capabilities import site_name
from canviz.model import Intervention, Interventions
from canviz.nn.gating import frozen

_NO_CHANGE = Intervention()


@dataclass(frozen=True)
class Hooks:
    """The hooks behind each of a module's sites, by the site's name."""

    attention: Mapping[str, tuple[AttentionHook, ...]] = field(default_factory=dict)
    gates: Mapping[str, tuple[GateHook, ...]] = field(default_factory=dict)
    hidden: Mapping[str, Place] = field(default_factory=dict)
    lookups: Mapping[str, tuple[LookupHook, ...]] = field(default_factory=dict)


class ModuleTracer:
    """One pass. It reads the sites that are `wanted`. What it keeps has a row for each fed one."""

    def __init__(
        self,
        inputs: FeedBatch,
        hooks: Hooks,
        edit: Interventions,
        wanted: Collection[str] = (),
        for_gradients: bool = False,
    ) -> None:
        self.maps: dict[AttentionHook, Tensor] = {}  # [rows, slots, maps]
        self.layers: dict[AttentionHook, Tensor] = {}  # [rows, heads, queries, keys]
        self.gates: dict[GateHook, Tensor] = {}  # [rows, slots or 1, gates]
        self.logits: dict[GateHook, Tensor] = {}
        self.nudges: dict[GateHook, tuple[Tensor, Gating]] = {}  # zeros that take the gradient
        self.fired: dict[str, Tensor] = {}  # [1, width]: each unit's largest value
        self.inputs, self._edit, self._wanted = inputs, edit, wanted
        self._for_gradients = for_gradients
        self.handlers = list(self._handlers(hooks))

    def _handlers(self, hooks: Hooks) -> Iterator[tuple[Place, Handler]]:
        asked = {*self._edit, *self._wanted}
        for site, attentions in hooks.attention.items():
            for hook in attentions:
                layer = site_name(site.rpartition("/")[0], hook.name) if hook.is_layer else site
                if {site, layer} & asked:
                    yield from hook.handlers(self.inputs, partial(self._attend, hook, site, layer))
        for site, parts in hooks.gates.items():
            for number, part in enumerate(parts if site in asked else ()):
                first = sum(earlier.width for earlier in parts[:number])
                yield from part.handlers(self.inputs, partial(self._gate, part, site, first))
        for site, place in hooks.hidden.items():
            if site in asked:
                yield place, partial(self._fire, site)

    def _attend(self, hook: AttentionHook, site: str, layer: str, seen: Weights) -> Tensor | None:
        edit, value = self._edit.get(site, _NO_CHANGE), seen.value
        if edit.even:
            keys = seen.keys(seen.real)
            if hook.query_axis is not None:  # a query may not see every key
                keys = keys & (value != 0).any(1, keepdim=True)
            mean = (value * keys).sum(3, True) / keys.sum(3, True).clamp(min=1)
            value = torch.where(keys, mean, value)
        if edit.mask_padding:
            kept = value * ~seen.keys(hook.on_padding(seen))
            if hook.normalised:
                kept = kept * value.sum(3, True) / kept.sum(3, True).clamp(min=1e-30)
            value = torch.where(seen.fed.any(1)[:, None, None, None], kept, value)
        if (head := self._edit.get(layer, _NO_CHANGE).shut_head) is not None:
            value = value.index_fill(1, torch.tensor(head, device=value.device), 0)
        applied = replace(seen, value=value.detach())
        if site in self._wanted:
            self.maps[hook] = _all_rows(hook.read(applied), seen.present)
        if hook.is_layer and layer in self._wanted:
            self.layers[hook] = _all_rows(hook.whole(applied), seen.present)
        return None if value is seen.value else value

    def _gate(self, hook: GateHook, site: str, first: int, seen: Gating) -> Tensor | None:
        edit, gate, logit = self._edit.get(site, _NO_CHANGE), seen.value, seen.logit
        levels = edit.frozen[first : first + hook.width]
        if hook.expert_axis is not None:
            gate = _rerouted(gate, edit.temperature, levels)
        else:
            if (edit.temperature, edit.bias_shift) != (1, 0):
                logit = gate.logit(1e-7) if logit is None else logit
                logit = logit / edit.temperature + edit.bias_shift
                gate = logit.sigmoid()
            gate = frozen(gate, levels)
        if self._for_gradients:
            self.nudges[hook] = torch.zeros_like(gate, requires_grad=True), seen
            gate = gate + self.nudges[hook][0]
        elif site in self._wanted:
            self.gates[hook] = by_slot(gate, seen)
            if logit is not None:
                self.logits[hook] = by_slot(logit, seen)
        return None if gate is seen.value else gate

    def _fire(self, site: str, seen: Seen) -> None:
        self.fired[site] = seen.value.flatten(0, -2).nan_to_num().amax(0, keepdim=True)


def by_slot(values: Tensor, gating: Gating) -> Tensor:
    """`values`, shaped as those of `gating`, as [all rows, slots or 1, gates]."""
    values = values.detach()
    return _all_rows(
        values if gating.index is None else take(values, gating.index, 1), gating.present
    )


def _all_rows(values: Tensor, present: Tensor) -> Tensor:
    whole = values.new_zeros(len(present), *values.shape[1:])
    whole[present] = values
    return whole


def _rerouted(weight: Tensor, temperature: float, levels: tuple[float, ...]) -> Tensor:
    """A router's weights keep their total: experts that are not held share what is left of it."""
    total = weight.sum(-1, keepdim=True)
    if temperature != 1:
        weight = total * (weight.log() / temperature).softmax(-1).nan_to_num()
    if not levels:
        return weight
    level = weight.new_tensor(levels)
    held = level.nan_to_num() / level.nansum().clamp(min=1)
    free = weight * level.isnan()
    return held + free / free.sum(-1, True).clamp(min=1e-37) * (total - held.sum()).clamp(min=0)
