"""After how long a user's rows on one item follow one another more often than chance has it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from canviz.arrays import Array
from canviz.data.timeline import Timeline

HOUR = 3_600.0
HALF_DAY = 12 * HOUR
DAY = 24 * HOUR
# A band holds the gaps above the edge before it, up to its own. Each edge doubles the last.
EDGES = np.append(0.0, HOUR * 2.0 ** np.arange(-22, 18))
STUDIED_ROWS = 200_000
MOST_SHUFFLES = 6
FEW_ITEMS = 5


def band_counts(gaps: Array) -> Array:
    """How many of the gaps fall in each band. Infinite ones fall in none."""
    bands = np.searchsorted(EDGES, gaps[gaps <= EDGES[-1]])
    return np.bincount(bands, minlength=len(EDGES))


def whole_users(user: Array) -> Array:
    """The rows of every n-th user, with n chosen to leave about STUDIED_ROWS."""
    if len(user) <= STUDIED_ROWS:
        return np.arange(len(user))
    present = np.flatnonzero(np.bincount(user))
    kept = np.zeros(present[-1] + 1, bool)
    kept[present[:: len(user) // STUDIED_ROWS + 1]] = True
    return np.flatnonzero(kept[user])[: 2 * STUDIED_ROWS]


@dataclass(frozen=True)
class Gaps:
    """The gaps before some rows, as logged and by chance. Arrays: [bands]."""

    rows: int
    logged: Array
    chance: Array

    @property
    def excess(self) -> Array:
        """The bands with far more gaps than chance gives the rows that no shorter gap took."""
        left, left_by_chance = (self.rows - np.cumsum(n) + n for n in (self.logged, self.chance))
        rate = (self.chance / np.maximum(left_by_chance, 1e-9)).clip(0, 1)
        expected = rate * left
        margin = np.minimum(expected, left - expected) / 2 + 4 * np.sqrt(expected * (1 - rate)) + 3
        return np.asarray(self.logged > expected + margin)

    def longest_excess(self, limit: float = np.inf) -> float | None:
        """The edge of the last band in excess that ends within `limit`, if there is one."""
        edges = EDGES[self.excess & (limit >= EDGES)]
        return float(edges[-1]) if len(edges) else None

    def share_within(self, gap: float) -> float:
        """The share of the rows that follow within `gap`, by chance or not."""
        return float(self.logged[gap >= EDGES].sum() / max(self.rows, 1))

    def explained(self, limit: float = np.inf) -> float:
        """The share of the rows that follow within `limit`, of those that chance leaves over."""
        longest = self.longest_excess(limit)
        if longest is None:
            return 0.0
        by_chance = self.chance[longest >= EDGES].sum() / self.rows
        return float((self.share_within(longest) - by_chance) / max(1 - by_chance, 1e-9))


class GapStudy:
    """A sample of a log's users, beside copies with each user's items shuffled among their rows.

    The copies keep everyone's tastes and pace, and lose only what ties a row to the one before.
    """

    def __init__(self, user: Array, item: Array, time: Array) -> None:
        self.rows = whole_users(user)
        user, item, time = user[self.rows], item[self.rows], time[self.rows]
        self.timeline = Timeline(user, item, time)
        # Shuffling the rows of a user with few items would change little: those share one pool.
        items_of = np.bincount(user[self.timeline.order[self.timeline.opens]])
        pool = np.where(items_of[user] < FEW_ITEMS, -1, user)
        places, random = np.argsort(pool, kind="stable"), np.random.default_rng(0)
        self._shuffled = []
        for _ in range(np.clip(STUDIED_ROWS // len(user), 1, MOST_SHUFFLES)):
            shuffled = np.empty_like(item)
            shuffled[places] = item[np.argsort(pool + random.random(len(pool)))]
            self._shuffled.append(Timeline(user, shuffled, time))

    @cached_property
    def resolution(self) -> float:
        """The shortest time between two moments: a day, if times are dates."""
        return float(np.diff(np.unique(self.timeline.time)).min(initial=np.inf))

    @cached_property
    def returns(self) -> Gaps:
        """The gaps from every row back to the same user's last one on its item."""
        return self.measure(lambda timeline: timeline.previous)

    def measure(self, before: Callable[[Timeline], Array], among: Array | None = None) -> Gaps:
        """The gaps from the sample's rows (all, or a mask) back to the row that `before` names."""
        rows = np.ones(len(self.rows), bool) if among is None else among
        logged, *chance = (
            band_counts(timeline.gaps_to(before(timeline))[rows])
            for timeline in (self.timeline, *self._shuffled)
        )
        return Gaps(int(rows.sum()), logged, np.mean(chance, axis=0))

    def between(self, leading: Array, following: Array) -> Gaps:
        """The gaps from each `following` row back to a `leading` one. Both mask the sample."""
        return self.measure(lambda timeline: timeline.latest(leading), following)

    def runs_one_way(self, leading: Array, following: Array, within: float) -> bool:
        """Whether `following` rows come next after `leading` ones far more than the reverse."""
        previous = self.timeline.previous
        gaps = self.timeline.gaps_to(previous)
        close = (gaps > 0) & (gaps <= within)
        forward = (close & leading[previous] & following).sum()
        backward = (close & following[previous] & leading).sum()
        return bool(forward >= 3 * backward)


def spoken(gap: float, clock: bool) -> str:
    """A gap in words: a duration, or steps of a time column that is only an order."""
    if not clock:
        return f"{gap:,.3g} in the time column" if gap < 100 else f"{gap:,.0f} in the time column"
    units = ((DAY, "day"), (HOUR, "hour"), (60, "minute"))
    size, unit = next((found for found in units if gap >= found[0]), (1, "second"))
    count = f"{gap / size:.2g}" if gap < 10 * size else f"{gap / size:,.0f}"
    return f"{count} {unit}" if count == "1" else f"{count} {unit}s"
