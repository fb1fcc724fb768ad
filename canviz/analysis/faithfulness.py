"""Whether attention points at what moves the score, with controls."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from canviz.analysis.attention import MIN_LENGTH
from canviz.analysis.bootstrap import Difference, paired_difference
from canviz.analysis.effects import measure_effects, removal_effects
from canviz.analysis.summary import EXAMPLES, Summary, affordable, at_most
from canviz.arrays import Array
from canviz.capabilities import AttentionSite
from canviz.data.batch import Dataset
from canviz.model import Intervention, Model, at_each, live, score_cases
from canviz.progress import Progress, silent

CASES = 400
CONTROL_CASES = 5_000
ORDERS = ("largest effect first", "most attended first", "most recent first", "random order")
HIDDEN_SHARES = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5])


@dataclass(frozen=True)
class Faithfulness(Summary):
    """The first four arrays have an entry for each sequence of MIN_LENGTH or more."""

    case: Array
    top_agrees: Array  # the most attended behaviour has the largest removal effect
    chance: Array  # of that, were attention even
    correlation: Array  # Spearman's, between attention and the size of the effect
    deletion: Array  # [ORDERS, HIDDEN_SHARES]: mean size of the change in logit
    randomised: Array  # per case: Spearman's, between its effects and a shuffled model's
    even_attention: Difference  # with attention spread evenly, minus the model's own
    control_cases: Array

    needs = ("attention", "rescoring")

    @classmethod
    def measure(cls, model: Model, data: Dataset, rows: Array, progress: Progress = silent) -> Self:
        longest = (data.cases.stop - data.cases.start).max(1)
        chosen = at_most(data, rows[longest[rows] >= MIN_LENGTH], affordable(model, CASES))
        random, shuffled = np.random.default_rng(0), live(model).shuffled(0)
        agreement, curves, randomised = [], [], []
        for done, row in enumerate(chosen, 1):
            case = data.batch(np.array([row]))
            effects = measure_effects(model, case)
            size, seen = np.abs(effects.removal), case.behaviours
            for in_sequence in (case.sequence == number for number in range(len(case.histories))):
                if in_sequence.sum() >= MIN_LENGTH:
                    share = effects.share[in_sequence]
                    agrees = size[in_sequence][share.argmax()] >= size[in_sequence].max()
                    agreement.append(
                        (row, agrees, 1 / in_sequence.sum(), _spearman(share, size[in_sequence]))
                    )
            recency = seen.time if np.isfinite(seen.time).all() else -seen.position
            priorities = np.array([size, effects.share, recency, random.random(len(seen))])
            turn = np.argsort(-priorities, axis=1, kind="stable").argsort(axis=1)
            hidden = turn[:, None, :] < np.ceil(HIDDEN_SHARES * len(seen))[:, None]
            curves.append(np.abs(removal_effects(model, case, hidden.reshape(-1, len(seen)))))
            randomised.append(_spearman(effects.removal, removal_effects(shuffled, case)))
            progress("Testing attention against effects", done / len(chosen))
        found = np.reshape(agreement, (-1, 4)).T
        control = at_most(data, rows, CONTROL_CASES)
        evened = at_each(model.capabilities.of_type(AttentionSite), Intervention(even=True))
        even = paired_difference(
            data.cases.label[control],
            data.cases.user_code[control],
            score_cases(model, data, control, evened),
            score_cases(model, data, control),
        )
        deletion = np.reshape(curves, (-1, len(ORDERS), len(HIDDEN_SHARES)))
        return cls(
            case=found[0].astype(int),
            top_agrees=found[1].astype(bool),
            chance=found[2],
            correlation=found[3],
            deletion=deletion.sum(0) / max(len(chosen), 1),
            randomised=np.array(randomised),
            even_attention=even,
            control_cases=np.array(len(control)),
        )

    @property
    def testable(self) -> Array:
        """Which sequences have a most attended behaviour and a largest effect to compare.

        Where all effects are equal, as when the history is ignored, any behaviour would agree.
        """
        return np.asarray(np.isfinite(self.correlation))

    @property
    def least_faithful(self) -> Array:
        """The cases where attention and effect agree least."""
        order = np.argsort(self.correlation)[: self.testable.sum()]
        return np.asarray(pd.unique(self.case[order])[:EXAMPLES])


def _spearman(first: Array, second: Array) -> float:
    """NaN where either is constant."""
    from scipy.stats import rankdata

    if not (np.ptp(first) and np.ptp(second)):
        return np.nan
    return float(np.corrcoef(rankdata([first, second], axis=1))[0, 1])
