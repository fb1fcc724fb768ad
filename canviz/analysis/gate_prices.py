"""What the trained model relies on: its metrics with gates frozen. Nothing is retrained."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from canviz.analysis.bootstrap import Difference, paired_difference
from canviz.analysis.summary import Summary, TopCases, at_most
from canviz.architecture import Architecture
from canviz.arrays import Array, ratio
from canviz.data.batch import Dataset
from canviz.metrics import losses
from canviz.model import Model, Pooled
from canviz.progress import Progress, silent

CASES = 10_000
FREEZES = ("at its mean", "shut", "open")


@dataclass(frozen=True)
class Freezer:
    """One pass over the histories, after which each experiment reruns only the tower."""

    model: Model
    rows: Array
    label: Array
    user: Array
    pooled: Pooled
    logit: Array
    mean: Array  # [gates], weighted by attention: the level that the tower is used to

    @classmethod
    def prepare(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        parts = [
            model.pool(batch) for _, batch in data.batches(rows, progress, "Pooling histories")
        ]
        pooled = Pooled(*(np.vstack([getattr(p, f.name) for p in parts]) for f in fields(Pooled)))
        mean = np.nan_to_num(ratio(pooled.level.sum(0, np.float64), pooled.gated.sum(0)))
        label, user = data.cases.label[rows], data.cases.user_code[rows]
        return cls(model, rows, label, user, pooled, model.decide(pooled, pooled.output), mean)

    def logits(self, gates: Array, freeze: str) -> Array:
        level = np.full(len(self.mean), np.nan)
        level[gates] = (self.mean[gates], 0, 1)[FREEZES.index(freeze)]
        return self.model.decide(self.pooled, self.pooled.frozen(level))

    def price(self, gates: Array, freeze: str) -> Difference:
        """The metrics with these gates frozen, minus the model's own."""
        return paired_difference(self.label, self.user, self.logits(gates, freeze), self.logit)

    def price_each(self) -> Array:
        """[gates]: the change in log loss when that gate alone is frozen at its mean."""
        logits = self.model.decide_each(self.pooled, self.pooled.frozen(self.mean))
        own = losses(self.label, self.logit).mean()
        return np.asarray(losses(self.label[:, None], logits).mean(0) - own)


def head_gates(architecture: Architecture, sequences: int) -> Array:
    """[sequences x heads, gates of one head]"""
    return np.arange(sequences * architecture.width).reshape(sequences * architecture.heads, -1)


@dataclass(frozen=True)
class GatePrices(Summary):
    cases: Array
    all_gates: Array  # [FREEZES, Difference]
    each_gate: Array  # [gates]
    heads: Array  # [sequences x heads, Difference], with the head shut
    head_cases: Array  # [examples, sequences x heads]: where that moves the logit most
    head_case_changes: Array

    @classmethod
    def applies(cls, architecture: Architecture) -> bool:
        return architecture.has_gates

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        freezer = Freezer.prepare(model, data, at_most(data, rows, CASES), progress)
        heads = head_gates(model.architecture, len(data.schema.sequences))
        examples = TopCases(len(heads))
        changes = [freezer.logits(gates, "shut") - freezer.logit for gates in heads]
        examples.add(freezer.rows, np.abs(changes).T)
        return cls(
            cases=np.array(len(freezer.rows)),
            all_gates=np.array([freezer.price(heads.ravel(), f).to_array() for f in FREEZES]),
            each_gate=freezer.price_each(),
            heads=np.array([freezer.price(gates, "shut").to_array() for gates in heads]),
            head_cases=examples.cases,
            head_case_changes=examples.values,
        )
