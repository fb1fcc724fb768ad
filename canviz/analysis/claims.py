"""What may be said of a case. A claim exists only once the ranks that bear it out are measured."""

import copy
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from canviz.analysis.effects import Effects
from canviz.analysis.ranking import CandidatePool, Ranking
from canviz.arrays import Array
from canviz.data.batch import Batch
from canviz.model import Model
from canviz.progress import Progress, silent

NEGLIGIBLE = 0.03  # logits
SMALLEST_GAP = 4  # places: fewer have no reason worth telling


def close(one: int, other: int, ranked: int) -> bool:
    """Whether two ranks among `ranked` items are within a tenth of the better one (or two
    places), and within a fiftieth of all the items."""
    return abs(one - other) <= min(max(2, min(one, other) / 10), ranked / 50)


class Standing:
    """Where one model ranks a case's candidate: as it is, and with parts of the history hidden.

    Each rank is measured when it is first needed, among the same `field` of items."""

    def __init__(
        self, model: Model, pool: CandidatePool, case: Batch, field: Array, effects: Effects
    ) -> None:
        self.effects, self.capabilities, self.ranked = effects, model.capabilities, len(field)
        self._model, self._pool, self._case, self._field = model, pool, case, field
        self._rankings: dict[int | None, Ranking] = {}  # by hidden item
        self._blank_rank: list[int] = []
        self._measuring = threading.Lock()
        self._progress: Progress = silent

    def reporting(self, progress: Progress) -> Standing:
        """The same, sharing what is measured, but reporting to `progress`, which may stop it."""
        twin = copy.copy(self)
        twin._progress = progress
        return twin

    @property
    def exact(self) -> bool:
        """Whether the model can score the candidate's rivals exactly."""
        return not self.capabilities.inexact_ranks

    @property
    def ranking(self) -> Ranking:
        """The whole field, under the whole history."""
        self.measure()
        return self._rankings[None]

    @property
    def rank(self) -> int:
        """The candidate's, from 1."""
        return self.ranking.ranks[0]

    def effect(self, item: int) -> float:
        """What the logit loses with every occurrence of a history's `item` hidden."""
        return float(self.effects.item_removal[np.searchsorted(self.effects.items, item)])

    def rank_without(self, item: int) -> int:
        """The candidate's rank with every occurrence of `item` hidden."""
        self.measure([item])
        return self._rankings[item].ranks[0]

    def rank_without_history(self) -> int:
        """The candidate's rank with the whole history hidden."""
        with self._measuring:
            if not self._blank_rank:
                blank = self._case.keep(np.zeros(len(self._case.behaviours), bool))
                found = self._pool.rank(self._model, blank, self._field, None, self._progress)
                self._blank_rank += found.ranks
            return self._blank_rank[0]

    def measure(self, items: Iterable[int] = ()) -> None:
        """Rank the field as it is, and without each of `items`, in one reading of the history."""
        with self._measuring:
            wanted = [item for item in dict.fromkeys([None, *items]) if item not in self._rankings]
            if not wanted:
                return
            hidden = np.array([-1 if item is None else item for item in wanted])
            keep = self._case.behaviours.item != hidden[:, None]
            found = self._pool.rank(self._model, self._case, self._field, keep, self._progress)
            for row, item in enumerate(wanted):
                self._rankings[item] = found.subset(row)


@dataclass(frozen=True)
class Push:
    """The item that helps the score most (`effect` is above zero), or hurts it most."""

    item: int
    effect: float  # logits
    rank_without: int | None  # None where ranks are not exact
    rank_moves: Literal["with the score", "not at all", "against the score", "unknown"]


@dataclass(frozen=True)
class Gap:
    """What a second ranking showed about two models' different ranks.

    - item: under half of the gap is left without `item`.
    - history: under half of it is left with no history.
    - no history: with no history it is the same way round, at least half as wide, and not close.
    - unknown: none of these holds."""

    cause: Literal["item", "history", "no history", "unknown"]
    ranks: tuple[int, int]  # of the two models, in that second ranking
    item: int | None = None


@dataclass(frozen=True)
class Claims:
    """`gap` is None for one model, for close or inexact ranks, and for an empty history."""

    pushes: list[Push]  # of the first model; what helps comes first
    gap: Gap | None


def find_claims(first: Standing, second: Standing | None = None) -> Claims:
    """Measure what moves the `first` model's score, and why the `second` ranks differently."""
    strongest = [
        item
        for sign in (1, -1)
        if (item := first.effects.strongest(sign)) is not None
        and abs(first.effect(item)) >= NEGLIGIBLE
    ]
    if not first.exact:
        return Claims([Push(item, first.effect(item), None, "unknown") for item in strongest], None)
    if second is None or not second.exact or not len(first.effects.items):
        first.measure(strongest)
        return Claims([_push(first, item) for item in strongest], None)
    # For a separable model, one more subset in a pass costs far less than a second pass. Which way
    # the gap runs is not known yet, so each way has its suspect.
    suspects = _suspects(first, second)
    first.measure([*strongest, *suspects.values()] if first.capabilities.separable else strongest)
    second.measure(suspects.values() if second.capabilities.separable else ())
    return Claims([_push(first, item) for item in strongest], _gap(first, second, suspects))


def _push(standing: Standing, item: int) -> Push:
    effect, without = standing.effect(item), standing.rank_without(item)
    if without == standing.rank:
        return Push(item, effect, without, "not at all")
    agrees = (without > standing.rank) == (effect > 0)
    return Push(item, effect, without, "with the score" if agrees else "against the score")


def _suspects(first: Standing, second: Standing) -> dict[int, int]:
    """The item that most favours the first model over the second (1), and the reverse (-1)."""
    lead = first.effects.item_removal - second.effects.item_removal
    return {
        sign: int(first.effects.items[(sign * lead).argmax()])
        for sign in (1, -1)
        if (sign * lead).max() >= NEGLIGIBLE
    }


def _gap(first: Standing, second: Standing, suspects: dict[int, int]) -> Gap | None:
    gap = second.rank - first.rank
    if abs(gap) < SMALLEST_GAP or close(first.rank, second.rank, first.ranked):
        return None

    def share_left(ranks: tuple[int, int]) -> float:
        return (ranks[1] - ranks[0]) / gap

    item = suspects.get(1 if gap > 0 else -1)
    if item is not None:
        ranks = first.rank_without(item), second.rank_without(item)
        if abs(share_left(ranks)) < 0.5:
            return Gap("item", ranks, item)
    ranks = first.rank_without_history(), second.rank_without_history()
    if abs(share_left(ranks)) < 0.5:
        return Gap("history", ranks)
    stays = share_left(ranks) > 0 and not close(*ranks, first.ranked)
    return Gap("no history" if stays else "unknown", ranks)
