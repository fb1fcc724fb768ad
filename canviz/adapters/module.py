"""A user's module as a `Model`."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from canviz.adapters.feeder import Feeder
from canviz.adapters.hooks import Hook
from canviz.adapters.inputs import PaddedBatch, Way
from canviz.adapters.runner import ForwardOutput, Runner, Wiring
from canviz.adapters.submodules import private_copy
from canviz.adapters.traces import assemble_trace
from canviz.arrays import Array, logit_of
from canviz.capabilities import Capabilities, Site
from canviz.data.batch import ADDED, Batch
from canviz.model import UNCHANGED, Interventions, LiveModel, Trace, require_sites
from canviz.nn.weights import shuffle


class AdaptedModule(LiveModel):
    """A private copy of the module, with how it is fed and read."""

    def __init__(
        self,
        runner: Runner,
        wiring: Wiring,
        feeder: Feeder,
        capabilities: Capabilities,
        ways: Sequence[Way] = (),
    ) -> None:
        """`ways` says how each history's behaviours are hidden. With none, they close up."""
        self.runner, self.wiring, self.feeder, self.capabilities = (
            runner,
            wiring,
            feeder,
            capabilities,
        )
        self.ways = ways if set(ways) - {"compact"} else ()

    def score(self, batch: Batch, edit: Interventions = UNCHANGED) -> Array:
        return self.score_padded(self._padded(batch), edit)

    def score_padded(self, padded: PaddedBatch, edit: Interventions = UNCHANGED) -> Array:
        """Logits [cases] of arrays that are already laid out."""
        require_sites(self.capabilities, edit)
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

    def trace(
        self, batch: Batch, edit: Interventions = UNCHANGED, also: Sequence[Site] = ()
    ) -> Trace:
        require_sites(self.capabilities, edit)
        padded, follow = self._padded(batch), self.capabilities.has_attention
        passes = list(self.runner.passes(self.wiring, padded, edit, follow))
        attention, gates = {}, {}
        for number, mask in enumerate(padded.masks):
            if maps := [_joined(passes, "weights", hook) for hook in self._hooks(number, False)]:
                cells = np.stack(maps, -1)
                on_padding = (np.abs(cells) * ~mask[..., None]).sum(1)
                attention[number] = padded.packed(number, cells), on_padding
            if parts := [_joined(passes, "gates", hook) for hook in self._hooks(number, True)]:
                gates[number] = padded.packed(number, np.concatenate(parts, -1))
        return assemble_trace(self.capabilities, batch, self._logits(passes), attention, gates)

    def gate_gradients(self, batch: Batch, label: Array) -> Array:
        hooks, found = [hook for hook in self.wiring.hooks if hook.is_gate], list[Array]()
        for forward in self.runner.passes(self.wiring, self._padded(batch), gradients=True):
            gates, done = [forward.tracer.gates[hook] for hook in hooks], sum(map(len, found))
            with torch.enable_grad():
                logit = forward.output[: forward.rows].float()
                logit = logit.logit(1e-7) if self.wiring.gives_probability else logit
                wanted = torch.tensor(label[done : done + forward.rows]).to(logit)
                loss = torch.nn.functional.binary_cross_entropy_with_logits(
                    logit, wanted, reduction="sum"
                )
                gradients = torch.autograd.grad(loss, gates, materialize_grads=True)
            by_case = [
                (gradient * gate * (1 - gate) * forward.tracer.masks[hook.sequence][..., None]).sum(
                    1
                )
                for hook, gate, gradient in zip(hooks, gates, gradients, strict=True)
            ]
            found.append(as_array(torch.cat(by_case, 1)[: forward.rows]))
        return np.vstack(found)

    def shuffled(self, seed: int, only: str | None = None) -> AdaptedModule:
        gates = tuple(f"{hook.module}." for hook in self.wiring.hooks if hook.is_gate)
        named = dict(self.runner.module.named_parameters())
        chosen = [name for name in named if not only or name.startswith(gates)]
        with self.runner.lock:
            module = private_copy(self.runner.module, [named[n] for n in named if n not in chosen])
        shuffle((module.get_parameter(name) for name in chosen), seed)
        return AdaptedModule(Runner(module), self.wiring, self.feeder, self.capabilities, self.ways)

    def _padded(self, batch: Batch) -> PaddedBatch:
        # A history that is late or cut short reaches a served model closed up.
        if not self.ways or batch.cut_short or np.any(batch.age):
            return PaddedBatch(self.feeder, batch)
        stored = self.feeder.data.cases.history_length[batch.rows].sum()
        if sum(np.count_nonzero(history.back != ADDED) for history in batch.histories) == stored:
            return PaddedBatch(self.feeder, batch)
        return PaddedBatch(self.feeder, *self.feeder.restored(batch), self.ways)

    def _hooks(self, sequence: int, gates: bool) -> list[Hook]:
        return [
            hook for hook in self.wiring.hooks if (hook.sequence, hook.is_gate) == (sequence, gates)
        ]

    def _logits(self, passes: Iterable[ForwardOutput]) -> Array:
        output = np.concatenate([as_array(forward.output[: forward.rows]) for forward in passes])
        return logit_of(output) if self.wiring.gives_probability else output


def as_array(tensor: Tensor) -> Array:
    """The `tensor` in NumPy, as 32-bit floats."""
    return tensor.float().numpy(force=True)


def _joined(passes: list[ForwardOutput], part: str, hook: Hook) -> Array:
    return np.concatenate([as_array(getattr(p.tracer, part)[hook][: p.rows]) for p in passes])
