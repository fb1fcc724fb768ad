"""The training loop, which can stop after any step and go on later to the same result."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import torch

from canviz.arrays import Array
from canviz.data.batch import Batch, Dataset
from canviz.errors import InputError
from canviz.interrupts import postponed
from canviz.metrics import auc, log_loss
from canviz.nn.loaded import trace_ranker
from canviz.nn.options import ModelOptions
from canviz.nn.ranker import Ranker
from canviz.nn.weights import distinct_tensors
from canviz.runs.saved_work import State
from canviz.training.checkpoints import Checkpoints
from canviz.training.checks import DIVERGED
from canviz.training.recorder import gradient_norms, probe_batch, readings
from canviz.training.stepper import Stepper, as_arrays
from canviz.training.watcher import Record

RECORDS = 48
STEPS_WANTED = 2_000

Observer = Callable[[float, Record | None], None]
"""Called after each step with the share done, and the record if one was taken."""


@dataclass(frozen=True)
class Fitted:
    """A trained network, and the readings that were taken on the way."""

    ranker: Ranker
    records: list[Record]
    best_step: int
    seconds: float  # in steps and checks: not in starting up, saving or showing progress

    @property
    def validation_auc(self) -> float:
        """At the check whose weights were kept."""
        return float(next(r for r in self.records if r["step"] == self.best_step)["validation_auc"])


def fit(
    train: Dataset,
    validation: Dataset,
    options: ModelOptions,
    seed: int,
    device: torch.device,
    observe: Observer = lambda done, record: None,
    checkpoints: Checkpoints | None = None,
) -> Fitted:
    """Train one model, and return it as it was at its best validation check.

    `seed` counts unless the `options` have one. With `checkpoints`, training goes on from the
    last one, and saves one now and then, and when it is interrupted. Raises InputError if the
    model does not fit the data, or diverges.
    """
    options.require(train)
    seed = seed if options.seed is None else options.seed
    with torch.random.fork_rng(devices=[]):
        _warm_up(device)
        torch.manual_seed(seed)
        training = _Training(train, validation, options, seed, device)
        if checkpoints and (saved := checkpoints.load()):
            training.restore(saved)
            checkpoints.announce(training.position.step, training.steps)
            for record in training.position.records[1:]:
                observe(training.position.step / training.steps, record)
        while not training.is_over:
            _train_until_stopped(training, observe, checkpoints)
        return training.result()


def _train_until_stopped(
    training: _Training, observe: Observer, checkpoints: Checkpoints | None
) -> None:
    """Ctrl-C waits for the step to end, since only the state between steps can be resumed."""
    with postponed() as stops:
        while not training.is_over and not stops:
            record = training.advance()
            try:
                observe(training.position.step / training.steps, record)
            except BaseException:  # whoever watches has gone, or has called it off
                if checkpoints:
                    checkpoints.save(training.state())
                raise
            if checkpoints and checkpoints.is_due() and not stops:
                checkpoints.save(training.state())
        if checkpoints and stops:
            checkpoints.save(training.state())


@dataclass
class _Position:
    """How far a training has come."""

    step: int = 0
    seconds: float = 0.0
    records: list[Record] = field(default_factory=list)
    recent_losses: list[float] = field(default_factory=list)
    best_merit: float = -math.inf
    best_step: int = 0
    best_weights: dict[str, Array] | None = None
    checks_since_best: int = 0
    before_shuffle: Any = None  # the generator's state, from which this epoch's order follows


class _Training:
    def __init__(
        self,
        train: Dataset,
        validation: Dataset,
        options: ModelOptions,
        seed: int,
        device: torch.device,
    ) -> None:
        self.cases, self.validation, self.options = len(train.cases), validation, options
        self.ranker = options.build(train.schema).to(device)
        self.random = np.random.default_rng(seed)
        self.stepper = Stepper(self.ranker, train, self.random)
        self.per_epoch = math.ceil(self.cases / (options.batch_size * options.accumulation))
        epochs = options.epochs or int(np.clip(round(STEPS_WANTED / self.per_epoch), 1, 12))
        self.steps = self.per_epoch * epochs
        self.recorded = np.unique(np.linspace(0, self.steps, RECORDS + 1).round().astype(int))[1:]
        self.checked = self.recorded[::-1][:: RECORDS // options.checks]
        self.probe, self.order = probe_batch(validation), list[Array]()
        train.batch(np.arange(1))  # the data is encoded on first use, at no one model's cost
        first = {"step": 0, "epoch": 0.0} | _probed(self.ranker, self.probe)
        self.position = _Position(records=[first])

    @property
    def is_over(self) -> bool:
        position, patience = self.position, self.options.patience
        # Within the first pass, a flat AUC is a slow start and not overfitting.
        stalled = 0 < patience <= position.checks_since_best and position.step >= self.per_epoch
        return stalled or position.step == self.steps

    def advance(self) -> Record | None:
        """Take a step, and return its record if one was due."""
        position, began = self.position, time.perf_counter()
        place = position.step % self.per_epoch
        if place == 0:
            position.before_shuffle = self.random.bit_generator.state
            self._shuffle()
        cosine = (1 + math.cos(math.pi * position.step / self.steps)) / 2
        loss = self.stepper.step(self.order[place], cosine if self.options.cosine_decay else 1.0)
        if math.isnan(loss) and position.best_weights is None:
            raise InputError(DIVERGED)
        position.step += 1
        position.recent_losses.append(loss)
        record = self._record() if position.step in self.recorded else None
        if record and position.step in self.checked:
            self._check(record)
        position.seconds += time.perf_counter() - began
        return record

    def result(self) -> Fitted:
        position = self.position
        if position.best_weights is None:
            raise InputError(DIVERGED)
        self._set_weights(position.best_weights)
        return Fitted(
            self.ranker.cpu().eval(), position.records, position.best_step, position.seconds
        )

    def state(self) -> State:
        return {
            "position": vars(self.position),
            "weights": as_arrays(distinct_tensors(self.ranker)),
            "stepper": self.stepper.state(),
            "random": self.random.bit_generator.state,
            "torch_random": torch.get_rng_state().numpy(),
        }

    def restore(self, state: State) -> None:
        self.position = _Position(**state["position"])
        self._set_weights(state["weights"])
        self.stepper.restore(state["stepper"])
        self.random.bit_generator.state = self.position.before_shuffle
        self._shuffle()
        self.random.bit_generator.state = state["random"]
        torch.set_rng_state(torch.tensor(state["torch_random"]))

    def _shuffle(self) -> None:
        self.order = np.array_split(self.random.permutation(self.cases), self.per_epoch)

    def _record(self) -> Record:
        position = self.position
        record: Record = {"step": position.step, "epoch": position.step / self.per_epoch}
        record["loss"] = np.mean(position.recent_losses)
        record |= gradient_norms(self.ranker, self.ranker.parameter_groups().__getitem__)
        record |= _probed(self.ranker, self.probe)
        position.records.append(record)
        position.recent_losses = []
        return record

    def _check(self, record: Record) -> None:
        position, merit = self.position, _validate(self.ranker, self.validation, record)
        position.checks_since_best += 1
        if merit > position.best_merit or (not self.options.patience and math.isfinite(merit)):
            position.best_merit, position.best_step, position.checks_since_best = (
                merit,
                position.step,
                0,
            )
            weights = as_arrays(distinct_tensors(self.ranker))
            position.best_weights = {name: values.copy() for name, values in weights.items()}

    @torch.no_grad()
    def _set_weights(self, weights: dict[str, Array]) -> None:
        for name, tensor in distinct_tensors(self.ranker).items():
            tensor.copy_(torch.from_numpy(weights[name]))


@cache
def _warm_up(device: torch.device) -> None:
    """Torch loads much of itself at its first step, which must not count as one model's time."""
    layer = torch.nn.Linear(8, 8, device=device)
    layer(torch.ones(8, 8, device=device)).sum().backward()
    torch.optim.AdamW(layer.parameters(), fused=True).step()


@torch.no_grad()
def _probed(ranker: Ranker, batch: Batch) -> Record:
    return readings(batch, trace_ranker(ranker.eval(), batch), ranker.capabilities)


@torch.no_grad()
def _validate(ranker: Ranker, data: Dataset, record: Record) -> float:
    """Add validation figures to the record, and return the one that picks the checkpoint."""
    logit = torch.cat([ranker(batch) for _, batch in data.batches()]).cpu().numpy()
    if not np.isfinite(logit).all():
        return -math.inf
    area, loss = auc(data.cases.label, logit), log_loss(data.cases.label, logit)
    record |= {"validation_auc": area, "validation_loss": loss}
    return -loss if math.isnan(area) else area
