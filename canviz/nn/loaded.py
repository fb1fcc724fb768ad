"""A trained ranker as a `Model`."""

import copy
from collections.abc import Iterable
from typing import cast

import numpy as np
import torch
from torch import Tensor

from canviz.architecture import Architecture
from canviz.arrays import Array
from canviz.data.batch import Batch
from canviz.data.schema import Schema
from canviz.model import (
    UNCHANGED,
    Attributions,
    Freezable,
    GateTrace,
    Intervention,
    Model,
    SequenceTrace,
    Trace,
)
from canviz.nn import ablations, subsets
from canviz.nn.attribution import integrated_gradients
from canviz.nn.field_attention import GatedMixer
from canviz.nn.freezing import PooledHistories
from canviz.nn.ranker import Pass, Ranker
from canviz.nn.weights import distinct_tensors, first_mismatch, shuffle
from canviz.progress import Progress, silent


class LoadedRanker(Model):
    def __init__(self, ranker: Ranker) -> None:
        self.ranker, self.anatomy = ranker.eval().requires_grad_(False), ranker.anatomy

    @classmethod
    def from_weights(
        cls, schema: Schema, architecture: Architecture, weights: dict[str, Array]
    ) -> LoadedRanker:
        """Raises ValueError, naming the tensor, if the weights are not of this network."""
        with torch.random.fork_rng(devices=[]):
            model = cls(Ranker(schema, architecture))
        wanted, found = ({n: a.shape for n, a in side.items()} for side in (model.weights, weights))
        if name := first_mismatch(wanted, found):
            shapes = found.get(name, "absent"), wanted.get(name, "absent")
            raise ValueError(f"{name} is {shapes[0]}, and should be {shapes[1]}")
        for name, tensor in distinct_tensors(model.ranker).items():
            tensor.copy_(torch.tensor(weights[name]))
        return model

    @property
    def weights(self) -> dict[str, Array]:
        return {name: tensor.numpy() for name, tensor in distinct_tensors(self.ranker).items()}

    @torch.inference_mode()
    def score(self, batch: Batch, edit: Intervention = UNCHANGED) -> Array:
        return _array(self.ranker(batch, edit).logit)

    @torch.inference_mode()
    def trace(self, batch: Batch, edit: Intervention = UNCHANGED) -> Trace:
        return trace_of(self.ranker, self.ranker(batch, edit))

    @torch.inference_mode()
    def rescore(self, case: Batch, keep: Array) -> Array:
        if not self.anatomy.quick:
            return super().rescore(case, keep)
        return _array(subsets.rescore(self.ranker, case, keep))

    @torch.inference_mode()
    def score_candidates(
        self, case: Batch, candidates: Array, keep: Array, progress: Progress = silent
    ) -> Array:
        if not self.anatomy.quick:
            return super().score_candidates(case, candidates, keep, progress)
        return _array(subsets.score_candidates(self.ranker, case, candidates, keep, progress))

    def freezable(self, batches: Iterable[Batch]) -> Freezable:
        if self.anatomy.has_heads:
            return PooledHistories(self.ranker, batches)
        return super().freezable(batches)

    def attribute(self, case: Batch) -> Attributions:
        return integrated_gradients(self.ranker, case)

    @torch.enable_grad()
    def gate_gradients(self, batch: Batch, label: Array) -> Array:
        embedded = self.ranker.embed(batch)
        embedded.context.candidate.requires_grad_()  # so that the gates join the graph
        result = self.ranker.run(embedded)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            result.logit, torch.tensor(label, dtype=result.logit.dtype), reduction="sum"
        )
        gradients = list(torch.autograd.grad(loss, [gates.logit for gates in result.gates]))
        if self.anatomy.has_heads:
            gradients = [s.sum(g) for s, g in zip(embedded.streams, gradients, strict=True)]
        return _array(torch.cat(gradients, 1) / self.ranker.architecture.temperature)

    @torch.inference_mode()
    def activity(self, batch: Batch) -> tuple[Array, Array]:
        ranker, result = self.ranker, self.ranker(batch)
        units = [
            np.array([_array(h).any(0) for h in read.reading.hidden] if read.reading else [], bool)
            for read in result.reads[: len(ranker.units)]
        ]
        values = ranker.tower_input(result.embedded.context, result.outputs, result.interacted)
        tower = []
        for layer in list(ranker.tower)[:-1]:
            values = layer(values)
            if not isinstance(layer, torch.nn.Linear):
                tower.append(_array(values).any(0))
        return np.array([unit.ravel() for unit in units]), np.concatenate(tower)

    def pair_bias(self) -> Array:
        bias = cast(GatedMixer, self.ranker.get_submodule("fields.mixer")).attention.bias
        return np.zeros((len(self.anatomy.attended_fields),) * 2) if bias is None else _array(bias)

    @torch.inference_mode()
    def pair_effects(self, batch: Batch) -> Array:
        return _array(ablations.pair_effects(self.ranker, batch))

    @torch.inference_mode()
    def co_action_effects(self, case: Batch) -> Array:
        return _array(ablations.co_action_effects(self.ranker, case))

    @torch.inference_mode()
    def co_action_sizes(self, case: Batch) -> Array:
        return _array(ablations.co_action_terms(self.ranker, self.ranker.embed(case)).norm(dim=-1))

    def copy(self) -> LoadedRanker:
        return LoadedRanker(copy.deepcopy(self.ranker))

    def second(self) -> LoadedRanker:
        assert self.ranker.second is not None
        return LoadedRanker(self.ranker.second)

    def shuffled(self, seed: int, only_gates: bool = False) -> LoadedRanker:
        named = self.ranker.named_parameters()
        shared = {id(w): w for name, w in named if only_gates and ".gates." not in name}
        ranker = copy.deepcopy(self.ranker, dict(shared))
        shuffle((weight for weight in ranker.parameters() if id(weight) not in shared), seed)
        return LoadedRanker(ranker)


def trace_of(ranker: Ranker, result: Pass) -> Trace:
    reads, mixed = result.reads[: len(ranker.units)], result.interacted.mixed
    sequences = tuple(
        SequenceTrace(_array(read.attention), None if read.maps is None else _array(read.maps))
        for read in reads
    )
    logit = _array(result.logit)
    if mixed is None or mixed.gates is None or mixed.attention is None:
        gates = [
            GateTrace(_array(stream.owner), own.attention, _array(g.value), _array(g.logit))
            for stream, own, g in zip(
                result.embedded.streams, sequences, result.gates, strict=False
            )
        ]
        return Trace(logit, sequences, tuple(gates))
    fields = mixed.attention.shape[-1]
    values, logits = (
        np.split(_array(t), fields, 1) for t in (mixed.gates.value, mixed.gates.logit)
    )
    whole = np.arange(len(logit)), np.ones(len(logit), np.float32)
    gates = [GateTrace(*whole, *pair) for pair in zip(values, logits, strict=True)]
    return Trace(logit, sequences, tuple(gates), _array(mixed.attention))


def _array(tensor: Tensor) -> Array:
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)
