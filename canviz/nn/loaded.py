"""A trained ranker as a `Model`."""

import copy
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from canviz.arrays import Array
from canviz.capabilities import AttentionSite, OutputSite, Site, site_name
from canviz.data.batch import Batch
from canviz.data.schema import Schema
from canviz.model import (
    UNCHANGED,
    AttentionTrace,
    Attributions,
    BuiltInModel,
    Freezable,
    GateTrace,
    Interventions,
    Trace,
    require_sites,
)
from canviz.nn import subsets
from canviz.nn.attribution import integrated_gradients
from canviz.nn.freezing import PooledHistories
from canviz.nn.options import GateOptions, ModelOptions
from canviz.nn.ranker import Ranker
from canviz.nn.tracer import Tracer
from canviz.nn.weights import distinct_tensors, first_mismatch, shuffle
from canviz.progress import Progress, silent


class LoadedRanker(BuiltInModel):
    """It takes over the `ranker`, which can then no longer be trained."""

    def __init__(self, ranker: Ranker) -> None:
        self.ranker, self.capabilities = ranker.eval().requires_grad_(False), ranker.capabilities

    @classmethod
    def from_weights(
        cls, schema: Schema, options: ModelOptions, weights: dict[str, Array]
    ) -> LoadedRanker:
        """The network of `options`, holding `weights`. ValueError names one that does not fit."""
        with torch.random.fork_rng(devices=[]):
            model = cls(options.build(schema))
        wanted, found = ({n: a.shape for n, a in side.items()} for side in (model.weights, weights))
        if name := first_mismatch(wanted, found):
            shapes = found.get(name, "absent"), wanted.get(name, "absent")
            raise ValueError(f"{name} is {shapes[0]}, and should be {shapes[1]}")
        for name, tensor in distinct_tensors(model.ranker).items():
            tensor.copy_(torch.tensor(weights[name]))
        return model

    @property
    def weights(self) -> dict[str, Array]:
        """The tensors that a run stores, by name."""
        return {name: tensor.numpy() for name, tensor in distinct_tensors(self.ranker).items()}

    @torch.inference_mode()
    def score(self, batch: Batch, edit: Interventions = UNCHANGED) -> Array:
        return _array(self.ranker(batch, _tracer(self.ranker, edit)))

    @torch.inference_mode()
    def trace(
        self, batch: Batch, edit: Interventions = UNCHANGED, also: Sequence[Site] = ()
    ) -> Trace:
        return trace_ranker(self.ranker, batch, edit, also)

    @torch.inference_mode()
    def rescore(self, case: Batch, keep: Array) -> Array:
        if not self.capabilities.separable:
            return super().rescore(case, keep)
        return _array(subsets.rescore(self.ranker, case, keep))

    @torch.inference_mode()
    def score_candidates(
        self, case: Batch, candidates: Array, keep: Array, progress: Progress = silent
    ) -> Array:
        if not self.capabilities.separable:
            return super().score_candidates(case, candidates, keep, progress)
        return _array(subsets.score_candidates(self.ranker, case, candidates, keep, progress))

    def freezable(self, batches: Iterable[Batch]) -> Freezable:
        if self.capabilities.has_behaviour_gates:
            return PooledHistories(self.ranker, batches)
        return super().freezable(batches)

    def attribute(self, case: Batch) -> Attributions:
        return integrated_gradients(self.ranker, case)

    @torch.enable_grad()
    def gate_gradients(self, batch: Batch, label: Array) -> Array:
        embedded, tracer, options = self.ranker.embed(batch), Tracer(), self.ranker.options
        assert isinstance(options, GateOptions)
        embedded.context.candidate.requires_grad_()  # so that the gates join the graph
        logit = self.ranker.run(embedded, tracer)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            logit, torch.tensor(label, dtype=logit.dtype), reduction="sum"
        )
        gradients = list(torch.autograd.grad(loss, [gates.logit for gates in tracer.gatings]))
        if self.capabilities.has_behaviour_gates:
            gradients = [h.sum(g) for h, g in zip(embedded.histories, gradients, strict=True)]
        return _array(torch.cat(gradients, 1) / options.temperature)

    @torch.inference_mode()
    def ablate(self, batch: Batch, site: Site) -> Array:
        return _array(self.ranker.ablate(batch, site))

    def at_output(self, site: OutputSite) -> LoadedRanker:
        assert self.ranker.second is not None
        return LoadedRanker(self.ranker.second)

    def copy(self) -> LoadedRanker:
        """A copy that shares no weights."""
        return LoadedRanker(copy.deepcopy(self.ranker))

    def shuffled(self, seed: int, only: str | None = None) -> LoadedRanker:
        named, groups = self.ranker.named_parameters(), self.ranker.parameter_groups()
        shared = {id(w): w for name, w in named if only not in (None, groups[name])}
        ranker = copy.deepcopy(self.ranker, dict(shared))
        shuffle((weight for weight in ranker.parameters() if id(weight) not in shared), seed)
        return LoadedRanker(ranker)


def trace_ranker(
    ranker: Ranker, batch: Batch, edit: Interventions = UNCHANGED, also: Sequence[Site] = ()
) -> Trace:
    """As `Model.trace`, for a `ranker` that may still be in training."""
    tracer = _tracer(ranker, edit, also)
    logit, attention, gates = _array(ranker(batch, tracer)), {}, {}
    for site in ranker.capabilities.of_type(AttentionSite):
        weight = _array(tracer.values[site.name])
        maps = weight if site.maps else None
        attention[site.name] = AttentionTrace(weight.mean(1) if site.maps else weight, maps)
    computed = {
        name: (_array(values), _array(logits))
        for gating in tracer.gatings
        for name, values, logits in zip(
            gating.sites,
            gating.value.chunk(len(gating.sites), 1),
            gating.logit.chunk(len(gating.sites), 1),
            strict=True,
        )
    }
    for gate in ranker.capabilities.gates:
        rows, weight = np.arange(len(batch)), np.ones(len(batch), np.float32)
        if gate.sequence is not None:
            rows = batch.histories[gate.sequence].batch_index
            weight = attention[site_name(gate.scope, "attention")].weight
        gates[gate.name] = GateTrace(rows, weight, *computed[gate.name])
    read: dict[str, AttentionTrace | GateTrace] = {**attention, **gates}
    others = {s.name: _array(tracer.values[s.name]) for s in also if s.name not in read}
    return Trace(logit, {**read, **others})


def _tracer(ranker: Ranker, edit: Interventions, also: Sequence[Site] = ()) -> Tracer:
    require_sites(ranker.capabilities, edit)
    return Tracer(edit, {site.name for site in also})


def _array(tensor: Tensor) -> Array:
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)
