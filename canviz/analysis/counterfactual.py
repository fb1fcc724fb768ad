"""A small set of past items whose removal pushes the candidate down. Greedy, so not minimal."""

from dataclasses import dataclass

import numpy as np

from canviz.analysis.ranking import TOP, CandidatePool
from canviz.arrays import Array
from canviz.data.batch import Batch
from canviz.model import Model
from canviz.progress import Progress, silent

MOST_ITEMS = 12
_SHORTLIST = 30


@dataclass(frozen=True)
class Counterfactual:
    """What the search hid, and where that left the candidate."""

    items: list[str]  # their ids; every occurrence is hidden. Empty if it was already below.
    reached: bool
    rank_before: int
    rank_after: int  # from rescoring the edited case
    exact: bool = True  # False if the model cannot score rivals exactly
    pooled: bool = False  # the ranks are among the most popular items only


def find_counterfactual(
    model: Model,
    pool: CandidatePool,
    case: Batch,
    rival: int | None = None,
    progress: Progress = silent,
) -> Counterfactual:
    """Aim to leave the top ten or, with a `rival`, to fall below it. Ranks are in that field."""
    field = pool.candidates(case) if rival is None else np.r_[case.candidate, rival]
    places = TOP if rival is None else 1
    past = case.behaviours.item

    def rescored(hidden: list[int]) -> tuple[int, Array]:
        ranking = pool.rank(model, case.keep(~np.isin(past, hidden)), field)
        return ranking.ranks[0], ranking.merit[0]

    hidden: list[int] = []
    before, merit = rescored(hidden)
    rank = before
    while rank <= places < len(field) and len(hidden) < MOST_ITEMS:
        options = np.setdiff1d(past, hidden)
        if not len(options):
            break
        nearest = field[np.append(0, 1 + np.argsort(-merit[1:])[:_SHORTLIST])]
        keep = ~np.isin(past, hidden) & (past != options[:, None])
        merits = pool.rank(model, case, nearest, keep).merit
        margin = merits[:, 0] - np.sort(merits[:, 1:], axis=1)[:, -places]
        hidden.append(int(options[margin.argmin()]))
        rank, merit = rescored(hidden)
        progress("Searching", len(hidden) / MOST_ITEMS)
    for item in hidden[:-1] if rank > places else []:  # an early pick may no longer be needed
        fewer = [other for other in hidden if other != item]
        if (without := rescored(fewer)[0]) > places:
            hidden, rank = fewer, without
    exact, pooled = not model.capabilities.inexact_ranks, rival is None and pool.pooled
    ids = pool.data.items["id"].iloc[hidden].tolist()
    return Counterfactual(ids, rank > places, before, rank, exact, pooled)
