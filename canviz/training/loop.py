"""The training loop."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from canviz.arrays import Array
from canviz.data.batch import BEHAVIOURS_PER_PASS, Batch, Dataset
from canviz.data.cases import SECOND_LABEL, chunks
from canviz.data.vocabulary import encode_target
from canviz.errors import InputError
from canviz.metrics import auc, log_loss
from canviz.nn.gating import Gating
from canviz.nn.loaded import trace_of
from canviz.nn.ranker import Pass, Ranker
from canviz.training.recipe import ModelRecipe
from canviz.training.recorder import gradient_norms, parameter_group, probe_batch, readings
from canviz.training.watcher import Record

RECORDS = 48
STEPS_WANTED = 2_000
RESCUE_MEMORY = 1_000  # batches

Observer = Callable[[float, Record | None], None]
"""Called after each step with the share done, and the record if one was taken."""


@dataclass(frozen=True)
class Fitted:
    ranker: Ranker
    records: list[Record]
    best_step: int
    seconds: float

    @property
    def validation_auc(self) -> float:
        return float(next(r for r in self.records if r["step"] == self.best_step)["validation_auc"])


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"The device {name!r} cannot be used here: {reason}") from error


def require_fit(data: Dataset, recipe: ModelRecipe) -> None:
    """Refuse a model that this data cannot feed."""
    names = data.schema.fields_and_histories
    if len(data.schema.fields) < 2 and (recipe.kind == "can-fields" or recipe.base == "fibinet"):
        what = "fibinet" if recipe.kind == "can" else recipe.kind
        raise InputError(f"{what} needs at least two fields, and this data has only the item.")
    if unknown := [name for *pair, _ in recipe.pair_prior for name in pair if name not in names]:
        raise InputError(f"pair_prior names {unknown[0]!r}; the fields are: {', '.join(names)}.")
    timed = "dsin" if recipe.kind == "dsin" else "random_delay" if recipe.random_delay else None
    if timed and np.isnan(data.cases.events.time).any():
        raise InputError(f"{timed} needs the time of each behaviour, and this data has none.")
    if recipe.second_target and not data.schema.second_target:
        raise InputError("second_target needs a column: pass --column second_label=NAME.")


def fit(
    train: Dataset,
    validation: Dataset,
    recipe: ModelRecipe,
    seed: int,
    device: torch.device,
    observe: Observer = lambda done, record: None,
) -> Fitted:
    """Train one model, and return it as it was at its best validation check."""
    began, seed = time.perf_counter(), seed if recipe.seed is None else recipe.seed
    require_fit(train, recipe)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        ranker = Ranker(train.schema, recipe.architecture).to(device)
    random = np.random.default_rng(seed)
    per_step = recipe.batch_size * recipe.accumulation
    per_epoch = math.ceil(len(train.cases) / per_step)
    steps = per_epoch * (recipe.epochs or int(np.clip(round(STEPS_WANTED / per_epoch), 1, 12)))
    recorded = np.unique(np.linspace(0, steps, RECORDS + 1).round().astype(int))[1:]
    checked = recorded[::-1][:: RECORDS // recipe.checks]
    stepper, probe = Stepper(ranker, train, recipe, random), probe_batch(validation)

    records: list[Record] = [{"step": 0, "epoch": 0.0} | _probed(ranker, probe)]
    best, best_step, best_weights = -math.inf, 0, None
    checks_since_best, recent_losses = 0, []
    for step, rows in enumerate(islice(_shuffled(len(train.cases), per_step, random), steps), 1):
        decay = (1 + math.cos(math.pi * (step - 1) / steps)) / 2 if recipe.cosine_decay else 1.0
        recent_losses.append(stepper.step(rows, decay))
        record = None
        if step in recorded:
            record = {"step": step, "epoch": step / per_epoch, "loss": np.mean(recent_losses)}
            record |= gradient_norms(ranker, parameter_group) | _probed(ranker, probe)
            records.append(record)
            recent_losses = []
        if record and step in checked:
            merit = _validate(ranker, validation, record)
            checks_since_best += 1
            if merit > best or (not recipe.patience and math.isfinite(merit)):
                best, best_step, checks_since_best = merit, step, 0
                best_weights = copy.deepcopy(ranker.state_dict())
        observe(step / steps, record)
        # Within the first pass, a flat AUC is a slow start and not overfitting.
        if recipe.patience and checks_since_best >= recipe.patience and step >= per_epoch:
            break
    if best_weights is None:
        raise InputError("Training diverged: every score is NaN. Lower learning_rate.")
    ranker.load_state_dict(best_weights)
    return Fitted(ranker.cpu().eval(), records, best_step, time.perf_counter() - began)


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


def _shuffled(cases: int, per_step: int, random: np.random.Generator) -> Iterator[Array]:
    while True:
        yield from np.array_split(random.permutation(cases), math.ceil(cases / per_step))


@torch.no_grad()
def _probed(ranker: Ranker, batch: Batch) -> Record:
    return readings(ranker.anatomy, batch, trace_of(ranker, ranker.eval()(batch)))


@torch.no_grad()
def _validate(ranker: Ranker, data: Dataset, record: Record) -> float:
    """Add validation figures to the record, and return the one that picks the checkpoint."""
    logit = torch.cat([ranker(batch).logit for _, batch in data.batches()]).cpu().numpy()
    if not np.isfinite(logit).all():
        return -math.inf
    area, loss = auc(data.cases.label, logit), log_loss(data.cases.label, logit)
    record |= {"validation_auc": area, "validation_loss": loss}
    return -loss if math.isnan(area) else area
