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
    """Some cases, ready to be scored with any gates frozen."""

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
        """For the `model`, on at `most` so many of the cases `rows` of `data`."""
        rows = at_most(data, rows, min(most, affordable(model, CASES)))
        cases = model.freezable(batch for _, batch in data.batches(rows, progress, "Pooling"))
        label, user = data.cases.label[rows], data.cases.user_code[rows]
        return cls(rows, label, user, cases, cases.logits(np.full(len(cases.mean), np.nan)))

    def logits(self, gates: Array, freeze: str) -> Array:
        """[cases], with the `gates` of these numbers held as `freeze`, one of FREEZES, says."""
        level = np.full(len(self.cases.mean), np.nan)
        level[gates] = (self.cases.mean[gates], 0, 1)[FREEZES.index(freeze)]
        return self.cases.logits(level)

    def change(self, logits: Array) -> Difference:
        """The metrics of these logits, minus the model's own."""
        return paired_difference(self.label, self.user, logits, self.logit)


@dataclass(frozen=True)
class GateAblation(Summary):
    """What the metrics lose with all gates frozen, and with each head shut."""

    cases: Array
    all_gates: list[Difference]  # for each of FREEZES
    heads: list[Difference]  # through each site's heads in turn, with that one shut
    head_cases: Array  # [examples, sites x heads]: where that moves the logit most
    head_case_changes: Array

    needs = ("gates", "rescoring")

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        freezer, heads = Freezer.prepare(model, data, rows, progress), model.capabilities.head_gates
        every = np.concatenate(heads)
        ablations = [(every, freeze) for freeze in FREEZES] + [(head, "shut") for head in heads]
        logits, changes = [], []
        for done, ablation in enumerate(ablations, 1):
            logits.append(freezer.logits(*ablation))
            changes.append(freezer.change(logits[-1]))
            progress("Freezing gates", done / len(ablations))
        examples = TopCases(len(heads))
        examples.add(freezer.rows, np.abs(logits[len(FREEZES) :] - freezer.logit).T)
        all_gates, by_head = changes[: len(FREEZES)], changes[len(FREEZES) :]
        return cls(np.array(len(freezer.rows)), all_gates, by_head, examples.cases, examples.values)


@dataclass(frozen=True)
class SingleGateAblation(Summary):
    """What the log loss loses with each gate frozen."""

    cases: Array
    log_loss: Array  # [gates]: the change when that gate alone is frozen at its mean

    needs = ("gates", "rescoring")

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        most = (
            CASES
            if model.capabilities.built_in and model.capabilities.has_behaviour_gates
            else CASES_FOR_FULL_PASSES
        )
        freezer = Freezer.prepare(model, data, rows, progress, most)
        each = losses(freezer.label[:, None], freezer.cases.each(freezer.cases.mean, progress))
        return cls(np.array(len(each)), each.mean(0) - losses(freezer.label, freezer.logit).mean())
