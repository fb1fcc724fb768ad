"""Simple rules that need no model: what a model must beat before its AUC counts for anything."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from canviz.analysis.bootstrap import MIN_USERS
from canviz.analysis.gaps import clustered_gap, placements
from canviz.analysis.summary import Arrays
from canviz.arrays import Array
from canviz.data.batch import Dataset
from canviz.data.cases import Cases
from canviz.metrics import gauc

RULES = ("repeat_count", "popularity", "history_length")
CLEAR = 2  # standard errors


def rule_scores(data: Dataset, trained: bool) -> Array:
    """[RULES, measured cases]. `trained` says that the items were counted on training data.

    Without that, popularity is how often the item is the candidate among these cases. Histories
    are left out of the count: a row's own click turns up in its user's later ones.
    """
    cases, rows = data.cases, data.cases.measured
    item = cases.item[rows]
    popularity = data.items["popularity"].to_numpy(np.int64) if trained else np.bincount(item)
    return np.array([cases.repeat_count()[rows], popularity[item], cases.history_length[rows]])


@dataclass(frozen=True)
class Rules(Arrays):
    """Each array has an entry for each of RULES."""

    auc: Array  # with a higher count taken to mean a positive
    gauc: Array  # NaN when no user has both outcomes
    reversed: Array  # the rule clearly points the other way, and is to be read so
    applies: Array  # it counts something in at least one case

    @classmethod
    def measure(cls, cases: Cases, scores: Array) -> Self:
        """Measure the `rule_scores` of these cases."""
        label, user = cases.label[cases.measured], cases.user_code[cases.measured]
        areas, backwards = [], []
        for score in scores:
            area, variance, _ = clustered_gap(label, user, placements(label, score))
            areas.append(area)
            backwards.append(0.5 - area > max(CLEAR * variance**0.5, 1e-9))
        by_user = [gauc(label, score, user) for score in scores]
        return cls(np.array(areas), np.array(by_user), np.array(backwards), scores.any(axis=1))

    def as_read(self, areas: Array) -> Array:
        """`auc` or `gauc`, with each reversed rule turned round."""
        return np.where(self.reversed, 1 - areas, areas)

    @property
    def best(self) -> int:
        """The place in RULES of the rule with the highest AUC, as it is read."""
        return int(self.as_read(self.auc).argmax())


@dataclass(frozen=True)
class RuleLead(Arrays):
    """One model's AUC minus the best rule's."""

    lead: Array
    error: Array  # standard error, by user; NaN with too few users

    @classmethod
    def measure(cls, cases: Cases, scores: Array, rules: Rules, logit: Array) -> Self:
        """Measure a model's logits, one for every case, against the best of the `rule_scores`."""
        label, user, logit = (
            column[cases.measured] for column in (cases.label, cases.user_code, logit)
        )
        rule = placements(label, scores[rules.best])
        if rules.reversed[rules.best]:
            rule = 1 - rule
        lead, variance, users = clustered_gap(label, user, placements(label, logit) - rule)
        return cls(np.array(lead), np.array(variance**0.5 if users >= MIN_USERS else np.nan))

    @property
    def in_doubt(self) -> bool:
        """Whether the lead was tested, and is within its noise."""
        return bool(self.lead <= CLEAR * self.error)


def rule_results(
    data: Dataset, logits: Mapping[str, Array]
) -> Iterator[tuple[Arrays, tuple[str, ...]]]:
    """What a newly trained run stores of the rules: each result, with the models that it is of."""
    scores = rule_scores(data, trained=True)
    rules = Rules.measure(data.cases, scores)
    yield rules, ()
    for model, logit in logits.items():
        yield RuleLead.measure(data.cases, scores, rules, logit), (model,)
