"""A user's module as a `Model`."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from canviz.adapters.feeder import Feeder
from canviz.adapters.inputs import PaddedBatch, Way
from canviz.adapters.runner import Passed, Runner, Wiring
from canviz.adapters.submodules import private_copy
from canviz.adapters.taps import Tap
from canviz.adapters.traces import attention_trace, gate_trace
from canviz.anatomy import Anatomy
from canviz.arrays import Array, logit_of
from canviz.data.batch import ADDED, Batch
from canviz.model import UNCHANGED, Intervention, Model, Trace
from canviz.nn.weights import shuffle


class AdaptedModule(Model):
    def __init__(
        self,
        runner: Runner,
        wiring: Wiring,
        feeder: Feeder,
        anatomy: Anatomy,
        ways: Sequence[Way] = (),
    ) -> None:
        """`ways` says how each history's behaviours are hidden. With none, they close up."""
        self.runner, self.wiring, self.feeder, self.anatomy = runner, wiring, feeder, anatomy
        self.ways = ways if set(ways) - {"compact"} else ()

    def score(self, batch: Batch, edit: Intervention = UNCHANGED) -> Array:
        return self.score_padded(self._padded(batch, edit), edit)

    def score_padded(self, padded: PaddedBatch, edit: Intervention = UNCHANGED) -> Array:
        """Logits [cases] of arrays that are already laid out."""
        return self._logits(self.runner.passes(self.wiring, padded, edit))

    def score_variants(self, case: Batch, keep: Array, candidates: Array) -> Array:
        if not self.ways:
            return super().score_variants(case, keep, candidates)
        # From the one case, so that an added behaviour holds its place too when it is hidden.
        whole, present = self.feeder.restored(case)
        kept = np.zeros((len(keep), len(present)), bool)
        kept[:, present] = keep
        copies = whole.variants(np.ones_like(kept), candidates)
        by_sequence = [kept[:, whole.sequence == n].ravel() for n in range(len(self.ways))]
        return self.score_padded(
            PaddedBatch(self.feeder, copies, np.concatenate(by_sequence), self.ways)
        )

    def trace(self, batch: Batch, edit: Intervention = UNCHANGED) -> Trace:
        padded, anatomy = self._padded(batch, edit), self.anatomy
        passes = list(self.runner.passes(self.wiring, padded, edit, anatomy.has_attention))
        sequences, gates = [], []
        for number, (history, mask) in enumerate(zip(batch.histories, padded.masks, strict=True)):
            weights = [_joined(passes, "weights", tap) for tap in self._taps(number, False)]
            cells = np.stack(weights, -1) if weights else None
            real = None if cells is None else padded.packed(number, cells)
            on_padding = None if cells is None else (np.abs(cells) * ~mask[..., None]).sum(1)
            sequences.append(attention_trace(anatomy, history, real, on_padding))
            if parts := [_joined(passes, "gates", tap) for tap in self._taps(number, True)]:
                values = padded.packed(number, np.concatenate(parts, -1))
                gates.append(gate_trace(history, sequences[-1], values))
        return Trace(self._logits(passes), tuple(sequences), tuple(gates))

    def gate_gradients(self, batch: Batch, label: Array) -> Array:
        taps, found = [tap for tap in self.wiring.taps if tap.is_gate], list[Array]()
        for passed in self.runner.passes(self.wiring, self._padded(batch), gradients=True):
            gates, done = [passed.watch.gates[tap] for tap in taps], sum(map(len, found))
            with torch.enable_grad():
                logit = passed.output[: passed.rows].float()
                logit = logit.logit(1e-7) if self.wiring.gives_probability else logit
                wanted = torch.tensor(label[done : done + passed.rows]).to(logit)
                loss = torch.nn.functional.binary_cross_entropy_with_logits(
                    logit, wanted, reduction="sum"
                )
                gradients = torch.autograd.grad(loss, gates, materialize_grads=True)
            by_case = [
                (gradient * gate * (1 - gate) * passed.watch.masks[tap.sequence][..., None]).sum(1)
                for tap, gate, gradient in zip(taps, gates, gradients, strict=True)
            ]
            found.append(as_array(torch.cat(by_case, 1)[: passed.rows]))
        return np.vstack(found)

    def shuffled(self, seed: int, only_gates: bool = False) -> AdaptedModule:
        gates = tuple(f"{tap.module}." for tap in self.wiring.taps if tap.is_gate)
        named = dict(self.runner.module.named_parameters())
        chosen = [name for name in named if not only_gates or name.startswith(gates)]
        with self.runner.lock:
            module = private_copy(self.runner.module, [named[n] for n in named if n not in chosen])
        shuffle((module.get_parameter(name) for name in chosen), seed)
        return AdaptedModule(Runner(module), self.wiring, self.feeder, self.anatomy, self.ways)

    def _padded(self, batch: Batch, edit: Intervention = UNCHANGED) -> PaddedBatch:
        # A history that is late or cut short reaches a served model closed up.
        if not self.ways or edit.close_up or np.any(batch.age):
            return PaddedBatch(self.feeder, batch)
        stored = self.feeder.data.cases.history_length[batch.rows].sum()
        if sum(np.count_nonzero(history.back != ADDED) for history in batch.histories) == stored:
            return PaddedBatch(self.feeder, batch)
        return PaddedBatch(self.feeder, *self.feeder.restored(batch), self.ways)

    def _taps(self, sequence: int, gates: bool) -> list[Tap]:
        return [tap for tap in self.wiring.taps if (tap.sequence, tap.is_gate) == (sequence, gates)]

    def _logits(self, passes: Iterable[Passed]) -> Array:
        output = np.concatenate([as_array(passed.output[: passed.rows]) for passed in passes])
        return logit_of(output) if self.wiring.gives_probability else output


def as_array(tensor: Tensor) -> Array:
    return tensor.float().numpy(force=True)


def _joined(passes: list[Passed], part: str, tap: Tap) -> Array:
    return np.concatenate([as_array(getattr(p.watch, part)[tap][: p.rows]) for p in passes])
