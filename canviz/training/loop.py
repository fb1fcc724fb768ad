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

from canviz.arrays import Array
from canviz.data.batch import BEHAVIOURS_PER_PASS, Dataset
from canviz.data.cases import chunks
from canviz.errors import InputError
from canviz.metrics import auc, log_loss
from canviz.nn.ranker import Pass, Ranker
from canviz.training.recipe import ModelRecipe
from canviz.training.recorder import Probe, gradient_norms, parameter_group
from canviz.training.watcher import Record

RECORDS = 48
RECORDS_PER_CHECK = 3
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


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"The device {name!r} cannot be used here: {reason}") from error


def fit(
    train: Dataset,
    validation: Dataset,
    recipe: ModelRecipe,
    seed: int,
    device: torch.device,
    observe: Observer = lambda done, record: None,
) -> Fitted:
    """Train one model, and return it as it was at its best validation check."""
    began = time.perf_counter()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        ranker = Ranker(train.schema, recipe.architecture).to(device)
    random = np.random.default_rng(seed)
    per_step = recipe.batch_size * recipe.accumulation
    per_epoch = math.ceil(len(train.cases) / per_step)
    steps = per_epoch * (recipe.epochs or int(np.clip(round(STEPS_WANTED / per_epoch), 1, 12)))
    recorded = np.unique(np.linspace(0, steps, RECORDS + 1).round().astype(int))[1:]
    checked = recorded[::-1][::RECORDS_PER_CHECK]
    stepper, probe = _Stepper(ranker, train, recipe, random), Probe(validation)

    records: list[Record] = [{"step": 0, "epoch": 0.0} | probe.read(ranker.eval())]
    best, best_step, best_weights = -math.inf, 0, None
    checks_since_best, recent_losses = 0, []
    for step, rows in enumerate(islice(_shuffled(len(train.cases), per_step, random), steps), 1):
        decay = (1 + math.cos(math.pi * (step - 1) / steps)) / 2 if recipe.cosine_decay else 1.0
        recent_losses.append(stepper.step(rows, decay))
        record = None
        if step in recorded:
            record = {"step": step, "epoch": step / per_epoch, "loss": np.mean(recent_losses)}
            record |= gradient_norms(ranker) | probe.read(ranker.eval())
            records.append(record)
            recent_losses = []
        if record and step in checked:
            merit = _validate(ranker, validation, record)
            checks_since_best += 1
            if merit > best or (not recipe.patience and math.isfinite(merit)):
                best, best_step, checks_since_best = merit, step, 0
                best_weights = copy.deepcopy(ranker.state_dict())
        observe(step / steps, record)
        if recipe.patience and checks_since_best >= recipe.patience:
            break
    if best_weights is None:
        raise InputError("Training diverged: every score is NaN. Lower learning_rate.")
    ranker.load_state_dict(best_weights)
    return Fitted(ranker.cpu().eval(), records, best_step, time.perf_counter() - began)


class _Stepper:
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

    def step(self, rows: Array, decay: float) -> float:
        recipe = self.recipe
        self.ranker.train()
        self.optimiser.zero_grad()
        # Empty whole histories and single sequences, so that the fallback vectors are trained.
        draws = self.random.random((len(rows), 1 + len(self.ranker.units))) < recipe.history_dropout
        emptied = draws[:, :1] | draws[:, 1:]
        total = 0.0
        for part in self._passes(rows):
            result = self.ranker(self.data.batch(rows[part], emptied[part]))
            label = torch.as_tensor(self.data.cases.label[rows[part]]).to(result.logit)
            loss = torch.nn.functional.binary_cross_entropy_with_logits(result.logit, label)
            share = len(label) / len(rows)
            ((loss + self._tend_gates(result)) * share).backward()
            total += loss.item() * share
        for group in self.optimiser.param_groups:
            group["lr"] = group["full_rate"] * decay
        self.optimiser.step()
        return total

    def _passes(self, rows: Array) -> list[Array]:
        """A step's cases in groups whose gradients add up to the step's."""
        batches = np.array_split(np.arange(len(rows)), min(self.recipe.accumulation, len(rows)))
        if self.recipe.activation == "dice" or self.ranker.units[0].fallback.device.type != "cpu":
            return batches
        # Without batch statistics the grouping is free, and a CPU is faster on what fits its cache.
        length = self.data.cases.history_length[rows]
        return [
            batch[part] for batch in batches for part in chunks(length[batch], BEHAVIOURS_PER_PASS)
        ]

    def _tend_gates(self, result: Pass) -> Tensor | float:
        """Arrange gate rescue, and return the penalty on gate logits."""
        penalty: Tensor | float = 0.0
        for number, reading in enumerate(result.readings):
            if reading.gate is None or reading.gate_logit is None or not len(reading.gate):
                continue
            if self.recipe.gate_penalty:
                penalty = penalty + self.recipe.gate_penalty * reading.gate_logit.square().mean()
            if self.recipe.gate_rescue:
                now = reading.gate.detach().mean(0)
                mean = self.gate_means.setdefault(number, now).lerp_(now, 1 / RESCUE_MEMORY)
                reading.gate.register_hook((1 + 0.5 * (1 - mean)).mul)
        return penalty


def _shuffled(cases: int, per_step: int, random: np.random.Generator) -> Iterator[Array]:
    while True:
        yield from np.array_split(random.permutation(cases), math.ceil(cases / per_step))


@torch.no_grad()
def _validate(ranker: Ranker, data: Dataset, record: Record) -> float:
    """Add validation figures to the record, and return the one that picks the checkpoint."""
    logit = torch.cat([ranker(batch).logit for _, batch in data.batches()]).cpu().numpy()
    if not np.isfinite(logit).all():
        return -math.inf
    area, loss = auc(data.cases.label, logit), log_loss(data.cases.label, logit)
    record |= {"validation_auc": area, "validation_loss": loss}
    return -loss if math.isnan(area) else area
