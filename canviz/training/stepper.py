"""One optimiser step: its passes, its losses, and the state that it carries to the next."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from canviz.arrays import Array
from canviz.data.batch import BEHAVIOURS_PER_PASS, Dataset
from canviz.data.cases import SECOND_LABEL, chunks
from canviz.data.vocabulary import encode_target
from canviz.nn.options import GateOptions
from canviz.nn.ranker import Embedded, Ranker
from canviz.nn.tracer import Gating, Tracer
from canviz.runs.saved_work import State

RESCUE_MEMORY = 1_000  # batches


class Stepper:
    """Takes one optimiser step at a time."""

    def __init__(self, ranker: Ranker, data: Dataset, random: np.random.Generator) -> None:
        self.ranker, self.data, self.options, self.random = ranker, data, ranker.options, random
        groups: dict[str, list[Tensor]] = {}
        for name, group in ranker.parameter_groups().items():
            groups.setdefault(group, []).append(ranker.get_parameter(name))
        self.optimiser = torch.optim.AdamW(
            [
                {
                    "params": parameters,
                    "full_rate": self.options.learning_rate * self.options.rates().get(group, 1.0),
                    "weight_decay": self.options.weight_decay,
                }
                for group, parameters in groups.items()
            ],
            fused=True,
        )
        self.gate_means: dict[int, Tensor] = {}
        if ranker.second and data.schema.second_target:
            self.second = encode_target(data.schema.second_target, data.cases.table[SECOND_LABEL])

    def step(self, rows: Array, decay: float) -> float:
        """Learn from the cases `rows`, at `decay` times the full rate. Returns their loss."""
        self.ranker.train()
        self.optimiser.zero_grad()
        # Empty whole histories and single sequences, so that the fallback vectors are trained.
        draws = self.random.random((len(rows), 1 + len(self.ranker.encoders)))
        dropped = draws < self.options.history_dropout
        emptied = dropped[:, :1] | dropped[:, 1:]
        delay, total = self._delays(len(rows)), 0.0
        for part in self._passes(rows):
            embedded = self.ranker.embed(self.data.batch(rows[part], emptied[part], delay[part]))
            tracer = Tracer()
            logit = self.ranker.run(embedded, tracer)
            label = torch.as_tensor(self.data.cases.label[rows[part]]).to(logit)
            loss = F.binary_cross_entropy_with_logits(logit, label)
            share = len(label) / len(rows)
            ((loss + self._other_losses(embedded, tracer, rows[part])) * share).backward()
            total += loss.item() * share
        for group in self.optimiser.param_groups:
            group["lr"] = group["full_rate"] * decay
        self.optimiser.step()
        return total

    def state(self) -> State:
        """The optimiser's moments and gate rescue's running means."""
        moments = [as_arrays(self.optimiser.state.get(p, {})) for p in self.ranker.parameters()]
        gate_means = [(number, mean.cpu().numpy()) for number, mean in self.gate_means.items()]
        return {"moments": moments, "gate_means": gate_means}

    def restore(self, state: State) -> None:
        """Go back to what `state` returned."""
        device = next(self.ranker.parameters()).device
        for parameter, moments in zip(self.ranker.parameters(), state["moments"], strict=True):
            for name, values in moments.items():
                moment = torch.tensor(values, device=device)
                # The fused optimiser needs each moment laid out in memory as its parameter is.
                laid_out = moment if name == "step" else torch.empty_like(parameter).copy_(moment)
                self.optimiser.state[parameter][name] = laid_out
        self.gate_means = {n: torch.tensor(mean, device=device) for n, mean in state["gate_means"]}

    def _passes(self, rows: Array) -> list[Array]:
        """A step's cases in groups whose gradients add up to the step's."""
        batches = np.array_split(np.arange(len(rows)), min(self.options.accumulation, len(rows)))
        stepwise = any(encoder.stepwise for encoder in self.ranker.sequences)
        on_cpu = next(self.ranker.parameters()).is_cpu
        if self.options.activation == "dice" or stepwise or not on_cpu:
            return batches
        # Without batch statistics the grouping is free, and a CPU is faster on what fits its cache.
        length = self.data.cases.history_length[rows]
        return [
            batch[part] for batch in batches for part in chunks(length[batch], BEHAVIOURS_PER_PASS)
        ]

    def _delays(self, cases: int) -> Array:
        """Half the cases stay fresh. The others' delays are even on a logarithmic scale."""
        if not self.options.random_delay:
            return np.zeros(cases)
        place = self.random.uniform(-1, 1, cases).clip(0)
        return np.asarray(np.expm1(place * np.log1p(self.options.random_delay)))

    def _other_losses(self, embedded: Embedded, tracer: Tracer, rows: Array) -> Tensor | float:
        total: Tensor | float = sum(tracer.losses) / max(len(tracer.losses), 1)
        if (second := self.ranker.second) and (target := self.data.schema.second_target):
            logit = second.run(embedded, tracer)
            wanted = torch.as_tensor(self.second[rows]).to(logit)
            known = ~wanted.isnan()
            loss = F.binary_cross_entropy_with_logits if target.binary else F.mse_loss
            summed = loss(logit[known], wanted[known], reduction="sum")
            total = total + second.loss_weight * summed / len(rows)
        if isinstance(self.options, GateOptions):
            return total + self._tend_gates(tracer.gatings, self.options)
        return total

    def _tend_gates(self, gatings: list[Gating], options: GateOptions) -> Tensor | float:
        """Arrange gate rescue, and return the penalty on gate logits."""
        penalty: Tensor | float = 0.0
        for number, gates in enumerate(gatings):
            if options.gate_penalty and len(gates.value):
                penalty = penalty + options.gate_penalty * gates.logit.square().mean()
            if options.gate_rescue and len(gates.value):
                now = gates.value.detach().mean(0)
                mean = self.gate_means.setdefault(number, now).lerp_(now, 1 / RESCUE_MEMORY)
                gates.value.register_hook((1 + 0.5 * (1 - mean)).mul)
        return penalty


def as_arrays(tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    """The `tensors` in NumPy. On a CPU they share their memory."""
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
