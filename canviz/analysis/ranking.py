"""Where a candidate stands among the items that could have been shown."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from canviz.analysis.summary import at_most
from canviz.arrays import Array
from canviz.data.batch import Batch, Dataset
from canviz.model import Model
from canviz.progress import Progress, silent

POOL = 2_000
TOP = 10
HIT_RATE_CASES = 200
TIE = 1e-6  # merits this near differ only by rounding


@dataclass(frozen=True)
class Ranking:
    """One user's items, scored under one or more subsets of the history."""

    items: Array  # the case's candidate comes first
    logits: Array  # [subsets, items]
    merit: Array  # [subsets, items]: what the order goes by

    @property
    def ranks(self) -> list[int]:
        """The candidate's, from 1. It shares its rank with any item that ties with it."""
        return [int(ahead) + 1 for ahead in (self.merit > self.merit[:, :1] + TIE).sum(1)]

    @property
    def ties(self) -> list[int]:
        """How many other items share the candidate's rank."""
        level = np.isclose(self.merit[:, 1:], self.merit[:, :1], rtol=0, atol=TIE)
        return [int(others) for others in level.sum(1)]

    def subset(self, row: int) -> Ranking:
        """The ranking under one of the subsets."""
        return Ranking(self.items, self.logits[[row]], self.merit[[row]])


@dataclass(frozen=True)
class CandidatePool:
    """The items that a candidate is ranked among."""

    data: Dataset
    users_repeat: bool
    usable: Array | bool = True  # [items]: which every model can be given

    @cached_property
    def by_popularity(self) -> Array:
        """The items that training saw."""
        popularity = self.data.items["popularity"].to_numpy() * self.usable
        return np.argsort(-popularity, kind="stable")[: np.count_nonzero(popularity)]

    @property
    def pooled(self) -> bool:
        """Whether ranks are among the most popular items only."""
        return len(self.by_popularity) > POOL

    @cached_property
    def popularity(self) -> Array:
        """The most recent measure that the run has."""
        items = self.data.items
        return np.asarray(items["sampling_share" if "sampling_share" in items else "popularity"])

    @cached_property
    def prior(self) -> Array:
        """Against negatives drawn from q the logit is a lift over q, so ranking adds log q."""
        share = self.data.items.get("sampling_share")
        return np.zeros(len(self.data.items)) if share is None else np.log(share.to_numpy())

    def candidates(self, case: Batch, whole: bool = False) -> Array:
        """The case's own, then the most popular items, or the `whole` catalogue.

        Where nobody repeats, past items are left out. That past is the stored case's, so that no
        edit changes a rank by changing the rivals."""
        rivals = self.by_popularity if whole else self.by_popularity[:POOL]
        if self.data.schema.drop_repeats or not self.users_repeat:
            rivals = rivals[~np.isin(rivals, self.data.batch(case.rows).behaviours.item)]
        return np.append(case.candidate, rivals[rivals != case.candidate[0]])

    def some(self, count: int) -> Array:
        """Popular items to time a request with, repeated if there are too few."""
        return np.resize(self.by_popularity[:count], count)

    def rank(
        self,
        model: Model,
        case: Batch,
        items: Array,
        keep: Array | None = None,
        progress: Progress = silent,
    ) -> Ranking:
        """The `items`, scored for one `case` under each row of `keep`, or its whole history."""
        keep = np.ones((1, len(case.behaviours)), bool) if keep is None else keep
        logits = model.score_candidates(case, items, keep, progress)
        return Ranking(items, logits, logits + self.prior[items])

    def hit_rates(self, model: Model, progress: Progress = silent) -> dict[str, float]:
        """How often a really chosen item is in the top ten, by each way of ordering the pool."""
        cases = self.data.cases
        rows = at_most(self.data, cases.measured[cases.label[cases.measured] == 1], HIT_RATE_CASES)
        hits = []
        for done, row in enumerate(rows, 1):
            case = self.data.batch(np.array([row]))
            ranking = self.rank(model, case, self.candidates(case))
            orders = np.array([ranking.merit[0], ranking.logits[0], self.popularity[ranking.items]])
            hits.append((orders >= orders[:, :1]).sum(1) <= TOP)
            progress("Ranking the catalogue", done / len(rows))
        names = ("model", "raw_score", "popularity")
        return {"cases": len(rows)} | dict(zip(names, np.mean(hits, 0).tolist(), strict=True))
