"""A user's module as a `Model`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from canviz.adapters.attribution import integrated_gradients
from canviz.adapters.feeder import Feeder
from canviz.adapters.hooks import AttentionHook, GateHook
from canviz.adapters.inputs import PaddedBatch, Way
from canviz.adapters.runner import ForwardOutput, Runner, Wiring
from canviz.adapters.submodules import large_tables, private_copy
from canviz.adapters.tracer import Hooks, ModuleTracer, by_slot
from canviz.adapters.traces import assemble_trace
from canviz.arrays import Array, logit_of
from canviz.capabilities import AttentionSite, Capabilities, HiddenSite, SelfAttentionSite, Site
from canviz.data.batch import ADDED, Batch
from canviz.errors import InputError
from canviz.model import UNCHANGED, Attributions, Interventions, LiveModel, Trace, require_sites
from canviz.nn.weights import shuffle

Passes = list[ForwardOutput[ModuleTracer]]


@dataclass(frozen=True)
class AdaptedModule(LiveModel):
    """A private copy of the module, with how it is fed and read."""

    runner: Runner
    wiring: Wiring
    feeder: Feeder
    capabilities: Capabilities
    hooks: Hooks
    parts: Mapping[str, str]  # "gates" or "attention", by submodule
    ways: Sequence[Way] = ()  # how each history's behaviours are hidden; with none, they close up

    def score(self, batch: Batch, edit: Interventions = UNCHANGED) -> Array:
        return self.score_padded(self.padded(batch), edit)

    def score_padded(self, padded: PaddedBatch, edit: Interventions = UNCHANGED) -> Array:
        """Logits [cases] of arrays that are already laid out."""
        return self._logits(self._passes(padded, edit))

    def score_variants(self, case: Batch, keep: Array, candidates: Array) -> Array:
        if not self.ways:
            return super().score_variants(case, keep, candidates)
        return self.score_padded(self._variants(case, keep, candidates))

    def trace(
        self, batch: Batch, edit: Interventions = UNCHANGED, also: Sequence[Site] = ()
    ) -> Trace:
        pools, padded = self.capabilities.of_type(AttentionSite), self.padded(batch)
        wanted = {site.name for site in (*pools, *self.capabilities.gates, *also)}
        passes, attention, gates = self._passes(padded, edit, wanted), {}, []
        for number, site in enumerate(pools):
            hooks = self.hooks.attention[site.name]
            if hooks := tuple(h for h in hooks if site.of_layers or not h.is_layer):
                cells = np.concatenate([_joined(passes, "maps", hook) for hook in hooks], -1)
                on_padding = (np.abs(cells) * ~padded.masks[number][..., None]).sum(1)
                attention[number] = padded.packed(number, cells), on_padding
        for gate_site in self.capabilities.gates:
            parts = [self._gates(passes, hook) for hook in self.hooks.gates[gate_site.name]]
            values, logits = (np.concatenate(side, -1) for side in zip(*parts, strict=True))
            if (sequence := gate_site.sequence) is None:
                gates.append((values[:, 0], logits[:, 0]))
            else:
                gates.append((padded.packed(sequence, values), padded.packed(sequence, logits)))
        trace = assemble_trace(self.capabilities, batch, self._logits(passes), attention, gates)
        others = {site.name: self._other(passes, padded, site) for site in also}
        return replace(trace, sites={**trace.sites, **others})

    def gate_gradients(self, batch: Batch, label: Array) -> Array:
        hooks, found = (
            [hook for parts in self.hooks.gates.values() for hook in parts],
            list[Array](),
        )
        trace = partial(
            ModuleTracer, hooks=self.hooks, edit={}, wanted=self.hooks.gates, for_gradients=True
        )
        for forward in self.runner.passes(self.wiring, self.padded(batch), trace, gradients=True):
            nudges, gatings = zip(*(forward.tracer.nudges[hook] for hook in hooks), strict=True)
            wanted = torch.tensor(label[sum(map(len, found)) :][: forward.rows])
            try:
                with torch.enable_grad():
                    logit = self.logit(forward)
                    loss = binary_cross_entropy_with_logits(
                        logit, wanted.to(logit), reduction="sum"
                    )
                    gradients = torch.autograd.grad(loss, nudges, materialize_grads=True)
            except RuntimeError:  # the model switches gradients off, or checkpoints its layers
                return np.full((len(batch), len(self.capabilities.gate_sites)), np.nan)
            by_case = []
            for gating, gradient in zip(gatings, gradients, strict=True):
                at_bias = by_slot(gradient * gating.value * (1 - gating.value), gating)
                by_case.append(at_bias.sum(1))
            found.append(as_array(torch.cat(by_case, 1)[: forward.rows]))
        return np.vstack(found)

    def attribute(self, case: Batch) -> Attributions:
        def logits(copies: int, trace: Any) -> Tensor:
            keep = np.ones((copies, len(case.behaviours)), bool)
            padded = self._variants(case, keep, case.candidate.repeat(copies))
            passes = self.runner.passes(self.wiring, padded, partial(trace, padded), gradients=True)
            return torch.cat([self.logit(forward) for forward in passes])

        return integrated_gradients(self.feeder, self.hooks, case, logits)

    def shuffled(self, seed: int, only: str | None = None) -> AdaptedModule:
        named, tables = (
            dict(self.runner.module.named_parameters()),
            large_tables(self.runner.module),
        )
        chosen = [
            name
            for name, weight in named.items()
            if only in (None, self.part_of(name)) and all(weight is not t for t in tables)
        ]
        with self.runner.lock:
            module = private_copy(self.runner.module, [named[n] for n in named if n not in chosen])
        shuffle((module.get_parameter(name) for name in chosen), seed)
        return replace(self, runner=Runner(module))

    def part_of(self, weight: str) -> str | None:
        """Whether the `weight` of this name is of the "gates" or of the "attention"."""
        holders = (name for name in self.parts if f"{weight}.".startswith(f"{name}."))
        return self.parts.get(max(holders, key=len, default=""))

    def logit(self, forward: ForwardOutput[Any]) -> Tensor:
        """The logits of the rows that one pass was asked for."""
        output = forward.output[: forward.rows].float()
        return output.logit(1e-7) if self.wiring.gives_probability else output

    def padded(self, batch: Batch) -> PaddedBatch:
        """The `batch` as the module takes it, with what it lacks hidden in the module's way."""
        # A history that is late or cut short reaches a served model closed up.
        if not self.ways or batch.cut_short or np.any(batch.age):
            return PaddedBatch(self.feeder, batch)
        stored = self.feeder.data.cases.history_length[batch.rows].sum()
        if sum(np.count_nonzero(history.back != ADDED) for history in batch.histories) == stored:
            return PaddedBatch(self.feeder, batch)
        return PaddedBatch(self.feeder, *self.feeder.restored(batch), self.ways)

    def _variants(self, case: Batch, keep: Array, candidates: Array) -> PaddedBatch:
        if not self.ways:
            return PaddedBatch(self.feeder, case.variants(keep, candidates))
        # From the one case, so that an added behaviour holds its place too when it is hidden.
        whole, present = self.feeder.restored(case)
        kept = np.zeros((len(keep), len(present)), bool)
        kept[:, present] = keep
        copies = whole.variants(np.ones_like(kept), candidates)
        by_sequence = [kept[:, whole.sequence == n].ravel() for n in range(len(self.ways))]
        return PaddedBatch(self.feeder, copies, np.concatenate(by_sequence), self.ways)

    def _passes(
        self, padded: PaddedBatch, edit: Interventions, wanted: Collection[str] = ()
    ) -> Passes:
        require_sites(self.capabilities, edit)
        trace = partial(ModuleTracer, hooks=self.hooks, edit=edit, wanted=wanted)
        return list(self.runner.passes(self.wiring, padded, trace))

    def _logits(self, passes: Iterable[ForwardOutput[Any]]) -> Array:
        output = np.concatenate([as_array(forward.output[: forward.rows]) for forward in passes])
        return logit_of(output) if self.wiring.gives_probability else output

    def _gates(self, passes: Passes, hook: GateHook) -> tuple[Array, Array]:
        values = _joined(passes, "gates", hook)
        exact = hook in passes[0].tracer.logits
        return values, _joined(passes, "logits", hook) if exact else logit_of(values)

    def _other(self, passes: Passes, padded: PaddedBatch, site: Site) -> Array:
        if isinstance(site, HiddenSite):
            fired = [p.tracer.fired[site.name] for p in passes if site.name in p.tracer.fired]
            return np.vstack([np.zeros((1, site.width)), *map(as_array, fired)])
        if not isinstance(site, SelfAttentionSite) or site.sequence is None:
            raise ValueError(f"The site {site.name!r} of a user's module cannot be traced.")
        pool = self.capabilities.of_type(AttentionSite)[site.sequence]
        hook = next(hook for hook in self.hooks.attention[pool.name] if hook.name == site.part)
        history, weight = padded.batch.histories[site.sequence], _joined(passes, "layers", hook)
        length = np.bincount(history.batch_index, minlength=len(weight))
        slots = np.full((len(weight), length.max(initial=1)), -1)
        slots[np.arange(slots.shape[1]) < length[:, None]] = padded.places[site.sequence]
        if site.candidate:
            slots = np.column_stack([slots, np.full(len(slots), weight.shape[3] - 1)])
        keys = slots[:, None, None]
        weight = np.take_along_axis(weight, keys, 3) * (keys >= 0)
        if hook.query_axis is None:
            return np.asarray(weight)
        return np.asarray(np.take_along_axis(weight, keys.swapaxes(2, 3), 2))


def as_array(tensor: Tensor) -> Array:
    """The `tensor` in NumPy, as 32-bit floats."""
    return tensor.float().numpy(force=True)


def _joined(passes: Passes, part: str, hook: AttentionHook | GateHook) -> Array:
    if any(hook not in getattr(forward.tracer, part) for forward in passes):
        raise InputError(
            f"The model skipped its {hook.place.op} in {hook.place.module or 'forward'} for these "
            "rows, so that cannot be shown. Leave it out with gates= or attention=."
        )
    return np.concatenate([as_array(getattr(p.tracer, part)[hook][: p.rows]) for p in passes])
