"""A trained ranker behind the `Model` protocol."""

import copy

import numpy as np
import torch
from torch import Tensor

from canviz.architecture import Architecture
from canviz.arrays import Array
from canviz.data.batch import Batch
from canviz.data.schema import Schema
from canviz.model import UNCHANGED, Attributions, Intervention, Pooled, SequenceTrace, Trace
from canviz.nn.attribution import integrated_gradients
from canviz.nn.ranker import Embedded, Ranker
from canviz.progress import Progress, silent

ROWS_PER_PASS = 2_048  # of the tower or a unit, to stay in the processor's cache
CANDIDATES_PER_PASS = 256


class LoadedRanker:
    def __init__(self, ranker: Ranker) -> None:
        self.ranker = ranker.eval().requires_grad_(False)

    @classmethod
    def from_weights(
        cls, schema: Schema, architecture: Architecture, weights: dict[str, Array]
    ) -> "LoadedRanker":
        """Raises ValueError, naming the tensor, if the weights are not of this network."""
        with torch.random.fork_rng(devices=[]):
            ranker = Ranker(schema, architecture)
        wanted = {name: tuple(tensor.shape) for name, tensor in ranker.state_dict().items()}
        for name in sorted({*wanted, *weights}):
            found = weights[name].shape if name in weights else "absent"
            if found != wanted.get(name, "absent"):
                raise ValueError(f"{name} is {found}, and should be {wanted.get(name, 'absent')}")
        ranker.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        return cls(ranker)

    @property
    def architecture(self) -> Architecture:
        return self.ranker.architecture

    @property
    def weights(self) -> dict[str, Array]:
        return {name: tensor.numpy() for name, tensor in self.ranker.state_dict().items()}

    @torch.inference_mode()
    def trace(self, batch: Batch, edit: Intervention = UNCHANGED) -> Trace:
        result = self.ranker(batch, edit)
        sequences = (
            SequenceTrace(attention.numpy(), *map(_array, (r.gate, r.gate_logit, r.hidden)))
            for r, attention in zip(result.readings, result.attention, strict=True)
        )
        return Trace(result.logit.numpy(), tuple(sequences))

    @torch.inference_mode()
    def rescore(self, case: Batch, keep: Array) -> Array:
        ranker, embedded = self.ranker, self.ranker.embed(case)
        readings = [
            unit.read(embedded.candidate, behaviour, owner)
            for unit, behaviour, owner in zip(
                ranker.units, embedded.behaviours, embedded.owners, strict=True
            )
        ]
        logits = []
        for subsets in torch.from_numpy(keep).split(ROWS_PER_PASS):
            masks = _by_sequence(subsets, embedded)
            outputs = [
                unit.pool_subsets(reading, mask)
                for unit, reading, mask in zip(ranker.units, readings, masks, strict=True)
            ]
            logits.append(ranker.decide(embedded.static, embedded.candidate, outputs))
        return torch.cat(logits).numpy()

    @torch.inference_mode()
    def score_candidates(
        self, case: Batch, candidates: Array, keep: Array, progress: Progress = silent
    ) -> Array:
        ranker, embedded = self.ranker, self.ranker.embed(case)
        masks = _by_sequence(torch.from_numpy(keep), embedded)
        sequences = [
            (unit, behaviour, unit.fold_history(behaviour), mask)
            for unit, behaviour, mask in zip(ranker.units, embedded.behaviours, masks, strict=True)
        ]
        logits = []
        for first in range(0, len(candidates), CANDIDATES_PER_PASS):
            rows = candidates[first : first + CANDIDATES_PER_PASS]
            vectors = ranker.embeddings.items(case.items, rows)
            static = ranker.embeddings.static(case.fields, case.items, rows)
            outputs = []
            for unit, behaviour, folded, mask in sequences:
                parts = vectors.split(max(2 * ROWS_PER_PASS // max(len(behaviour), 1), 8))
                readings = (unit.read_for_many(part, behaviour, folded) for part in parts)
                outputs.append(torch.cat([unit.pool_subsets(r, mask) for r in readings]))
            logits.append(ranker.decide(static[:, None], vectors[:, None], outputs))
            progress("Ranking items", (first + len(rows)) / len(candidates))
        return torch.cat(logits).T.numpy()

    def attribute(self, case: Batch) -> Attributions:
        return integrated_gradients(self.ranker, case)

    @torch.inference_mode()
    def pool(self, batch: Batch) -> Pooled:
        result = self.ranker(batch)
        embedded, ungated, level, gated = result.embedded, [], [], []
        for unit, reading, attention, owner in zip(
            self.ranker.units, result.readings, result.attention, embedded.owners, strict=True
        ):
            filled = torch.bincount(owner, minlength=len(batch))[:, None] > 0
            gate = torch.ones_like(reading.behaviour) if reading.gate is None else reading.gate
            ungated.append(unit.pool(reading.behaviour, attention, owner, len(batch)))
            level.append(unit.pool(gate, attention, owner, len(batch)) * filled)
            gated.append(filled.expand_as(ungated[-1]))
        joined = (torch.cat(parts, 1).numpy() for parts in (result.outputs, ungated, level, gated))
        return Pooled(embedded.static.numpy(), embedded.candidate.numpy(), *joined)

    @torch.inference_mode()
    def decide(self, pooled: Pooled, output: Array) -> Array:
        logits: Tensor = self.ranker.tower(self._tower_input(pooled, output))
        return logits.squeeze(-1).numpy()

    @torch.inference_mode()
    def decide_each(self, pooled: Pooled, output: Array) -> Array:
        # One output number reaches the tower's first layer through two of its columns, so a swap
        # is a rank-one update of that layer.
        first, rest, width = self.ranker.tower[0], self.ranker.tower[1:], self.architecture.width
        assert isinstance(first, torch.nn.Linear)
        gates = output.shape[1]
        columns = first.weight.T[-2 * gates :].reshape(-1, 2, width, first.out_features)
        direct, by_candidate = (columns[:, half].reshape(gates, -1) for half in (0, 1))
        base = first(self._tower_input(pooled, pooled.output))
        change = torch.from_numpy(output - pooled.output)
        candidate = torch.from_numpy(pooled.candidate).repeat(1, gates // width)
        logits = []
        for rows in torch.arange(len(base)).split(max(ROWS_PER_PASS // gates, 1)):
            slope = torch.addcmul(direct, candidate[rows, :, None], by_candidate)
            logits.append(rest(torch.addcmul(base[rows, None], change[rows, :, None], slope)))
        return torch.cat(logits).squeeze(-1).numpy()

    @torch.enable_grad()
    def gate_gradients(self, batch: Batch, label: Array) -> Array:
        embedded = self.ranker.embed(batch)
        embedded.candidate.requires_grad_()  # so that the gates join the graph; no weight does
        result = self.ranker.run(embedded)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            result.logit, torch.tensor(label, dtype=result.logit.dtype), reduction="sum"
        )
        logits = [r.gate_logit for r in result.readings if r.gate_logit is not None]
        by_case = [
            gradient.new_zeros(len(batch), gradient.shape[1]).index_add(0, owner, gradient)
            for gradient, owner in zip(
                torch.autograd.grad(loss, logits), embedded.owners, strict=True
            )
        ]
        return (torch.cat(by_case, 1) / self.architecture.temperature).numpy()

    @torch.inference_mode()
    def tower_activity(self, pooled: Pooled) -> Array:
        values, active = self._tower_input(pooled, pooled.output), []
        for layer in list(self.ranker.tower)[:-1]:
            values = layer(values)
            if not isinstance(layer, torch.nn.Linear):
                active.append((values != 0).any(0))
        return torch.cat(active).numpy()

    def shuffled(self, seed: int, only_gates: bool = False) -> "LoadedRanker":
        ranker, random = copy.deepcopy(self.ranker), np.random.default_rng(seed)
        for name, weight in ranker.named_parameters():
            if not only_gates or ".gates." in name:
                values = weight.numpy().reshape(-1)
                random.shuffle(values)
                # Trained weights lean negative: shuffled alone, they can switch a whole layer off.
                values *= random.choice(np.array([-1, 1], np.float32), len(values))
        return LoadedRanker(ranker)

    def _tower_input(self, pooled: Pooled, output: Array) -> Tensor:
        static, candidate, outputs = map(
            torch.from_numpy, (pooled.static, pooled.candidate, output)
        )
        return self.ranker.tower_input(static, candidate, outputs.chunk(len(self.ranker.units), 1))


def _array(tensor: Tensor | None) -> Array | None:
    return None if tensor is None else tensor.numpy()


def _by_sequence(keep: Tensor, embedded: Embedded) -> tuple[Tensor, ...]:
    return torch.split(keep, [len(owner) for owner in embedded.owners], 1)
