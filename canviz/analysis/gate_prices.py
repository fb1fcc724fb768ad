"""What the trained model relies on: its metrics with gates frozen. Nothing is retrained."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.bootstrap import Difference, paired_difference
from canviz.analysis.summary import Summary, TopCases, affordable, at_most
from canviz.arrays import Array
from canviz.data.batch import Dataset
from canviz.metrics import losses
from canviz.model import Freezable, Model
from canviz.progress import Progress, silent

CASES = 10_000
CASES_FOR_FULL_PASSES = 1_000  # as each gate then costs one
FREEZES = ("at its mean", "shut", "open")


@dataclass(frozen=True)
class Freezer:
    rows: Array
    label: Array
    user: Array
    cases: Freezable
    logit: Array

    @classmethod
    def prepare(
        cls,
        model: Model,
        data: Dataset,
        rows: Array,
        progress: Progress = silent,
        most: int = CASES,
    ) -> Self:
        rows = at_most(data, rows, min(most, affordable(model, CASES)))
        cases = model.freezable(batch for _, batch in data.batches(rows, progress, "Pooling"))
        label, user = data.cases.label[rows], data.cases.user_code[rows]
        return cls(rows, label, user, cases, cases.logits(np.full(len(cases.mean), np.nan)))

    def logits(self, gates: Array, freeze: str) -> Array:
        level = np.full(len(self.cases.mean), np.nan)
        level[gates] = (self.cases.mean[gates], 0, 1)[FREEZES.index(freeze)]
        return self.cases.logits(level)

    def price(self, logits: Array) -> Difference:
        """The metrics of these logits, minus the model's own."""
        return paired_difference(self.label, self.user, logits, self.logit)


@dataclass(frozen=True)
class GatePrices(Summary):
    cases: Array
    all_gates: Array  # [FREEZES, Difference]
    heads: Array  # [units x heads, Difference], with the head shut
    head_cases: Array  # [examples, units x heads]: where that moves the logit most
    head_case_changes: Array

    needs = ("gates", "rescoring")

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        freezer, heads = Freezer.prepare(model, data, rows, progress), model.anatomy.head_gates
        trials = [(heads.ravel(), freeze) for freeze in FREEZES] + [(h, "shut") for h in heads]
        logits, prices = [], []
        for done, trial in enumerate(trials, 1):
            logits.append(freezer.logits(*trial))
            prices.append(freezer.price(logits[-1]).to_array())
            progress("Freezing gates", done / len(trials))
        examples = TopCases(len(heads))
        examples.add(freezer.rows, np.abs(logits[len(FREEZES) :] - freezer.logit).T)
        all_gates, by_head = np.split(np.array(prices), [len(FREEZES)])
        return cls(np.array(len(freezer.rows)), all_gates, by_head, examples.cases, examples.values)


@dataclass(frozen=True)
class SingleGatePrices(Summary):
    cases: Array
    log_loss: Array  # [gates]: the change when that gate alone is frozen at its mean

    needs = ("gates", "rescoring")

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        most = CASES if model.anatomy.own and model.anatomy.has_heads else CASES_FOR_FULL_PASSES
        freezer = Freezer.prepare(model, data, rows, progress, most)
        each = losses(freezer.label[:, None], freezer.cases.each(freezer.cases.mean, progress))
        return cls(np.array(len(each)), each.mean(0) - losses(freezer.label, freezer.logit).mean())
