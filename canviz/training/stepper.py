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
from canviz.nn.gating import Gating
from canviz.nn.ranker import Pass, Ranker
from canviz.runs.saved_work import State
from canviz.training.recipe import ModelRecipe
from canviz.training.recorder import parameter_group

RESCUE_MEMORY = 1_000  # batches


class Stepper:
    """Takes one optimiser step at a time."""

    def __init__(
        self, ranker: Ranker, data: Dataset, recipe: ModelRecipe, random: np.random.Generator
    ) -> None:
        self.ranker, self.data, self.recipe, self.random = ranker, data, recipe, random
        groups: dict[str, list[Tensor]] = {}
        for name, parameter in ranker.named_parameters():
            groups.setdefault(parameter_group(name), []).append(parameter)
        factors = {"attention": recipe.attention_rate, "gates": recipe.gate_rate}
        self.optimiser = torch.optim.AdamW(
            [
                {
                    "params": parameters,
                    "full_rate": recipe.learning_rate * factors.get(part, 1.0),
                    "weight_decay": recipe.weight_decay,
                }
                for part, parameters in groups.items()
            ],
            fused=True,
        )
        self.gate_means: dict[int, Tensor] = {}
        if ranker.second and data.schema.second_target:
            self.second = encode_target(data.schema.second_target, data.cases.table[SECOND_LABEL])

    def step(self, rows: Array, decay: float) -> float:
        """Learn from the cases `rows`, at `decay` times the full rate. Returns their loss."""
        recipe = self.recipe
        self.ranker.train()
        self.optimiser.zero_grad()
        # Empty whole histories and single sequences, so that the fallback vectors are trained.
        draws = self.random.random((len(rows), 1 + len(self.ranker.units))) < recipe.history_dropout
        emptied = draws[:, :1] | draws[:, 1:]
        delay, total = self._delays(len(rows)), 0.0
        for part in self._passes(rows):
            result = self.ranker(self.data.batch(rows[part], emptied[part], delay[part]))
            label = torch.as_tensor(self.data.cases.label[rows[part]]).to(result.logit)
            loss = F.binary_cross_entropy_with_logits(result.logit, label)
            share = len(label) / len(rows)
            ((loss + self._other_losses(result, rows[part])) * share).backward()
            total += loss.item() * share
        for group in self.optimiser.param_groups:
            group["lr"] = group["full_rate"] * decay
        self.optimiser.step()
        return total

    def state(self) -> State:
        """The optimiser's moments and gate rescue's running means."""
        moments = [as_arrays(self.optimiser.state.get(p, {})) for p in self.ranker.parameters()]
        gate_means = [(unit, mean.cpu().numpy()) for unit, mean in self.gate_means.items()]
        return {"moments": moments, "gate_means": gate_means}

    def restore(self, state: State) -> None:
        """Go back to what `state` returned."""
        device = next(self.ranker.parameters()).device
        for parameter, moments in zip(self.ranker.parameters(), state["moments"], strict=True):
            for name, values in moments.items():
                own = torch.tensor(values, device=device)
                # The fused optimiser needs each moment laid out in memory as its parameter is.
                laid_out = own if name == "step" else torch.empty_like(parameter).copy_(own)
                self.optimiser.state[parameter][name] = laid_out
        self.gate_means = {n: torch.tensor(mean, device=device) for n, mean in state["gate_means"]}

    def _passes(self, rows: Array) -> list[Array]:
        """A step's cases in groups whose gradients add up to the step's."""
        batches = np.array_split(np.arange(len(rows)), min(self.recipe.accumulation, len(rows)))
        stepwise = self.recipe.kind == "dien" or self.recipe.branch == "gru"
        on_cpu = next(self.ranker.parameters()).is_cpu
        if self.recipe.activation == "dice" or stepwise or not on_cpu:
            return batches
        # Without batch statistics the grouping is free, and a CPU is faster on what fits its cache.
        length = self.data.cases.history_length[rows]
        return [
            batch[part] for batch in batches for part in chunks(length[batch], BEHAVIOURS_PER_PASS)
        ]

    def _delays(self, cases: int) -> Array:
        """Half the cases stay fresh. The others' delays are even on a logarithmic scale."""
        if not self.recipe.random_delay:
            return np.zeros(cases)
        place = self.random.uniform(-1, 1, cases).clip(0)
        return np.asarray(np.expm1(place * np.log1p(self.recipe.random_delay)))

    def _other_losses(self, result: Pass, rows: Array) -> Tensor | float:
        own = [read.loss for read in result.reads if read.loss is not None]
        total: Tensor | float = self.recipe.auxiliary_weight * sum(own) / max(len(own), 1)
        gates = result.gates
        if self.ranker.second and (target := self.data.schema.second_target):
            second = self.ranker.second.run(result.embedded)
            wanted = torch.as_tensor(self.second[rows]).to(second.logit)
            known = ~wanted.isnan()
            loss = F.binary_cross_entropy_with_logits if target.binary else F.mse_loss
            summed = loss(second.logit[known], wanted[known], reduction="sum")
            total, gates = (
                total + self.recipe.second_weight * summed / len(rows),
                gates + second.gates,
            )
        return total + self._tend_gates(gates)

    def _tend_gates(self, units: list[Gating]) -> Tensor | float:
        """Arrange gate rescue, and return the penalty on gate logits."""
        penalty: Tensor | float = 0.0
        for number, gates in enumerate(units):
            if self.recipe.gate_penalty and len(gates.value):
                penalty = penalty + self.recipe.gate_penalty * gates.logit.square().mean()
            if self.recipe.gate_rescue and len(gates.value):
                now = gates.value.detach().mean(0)
                mean = self.gate_means.setdefault(number, now).lerp_(now, 1 / RESCUE_MEMORY)
                gates.value.register_hook((1 + 0.5 * (1 - mean)).mul)
        return penalty


def as_arrays(tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    """The `tensors` in NumPy. On a CPU they share their memory."""
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
