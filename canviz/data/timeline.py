"""A log regrouped so that each user's events on one item lie together, oldest first."""

from functools import cached_property

import numpy as np

from canviz.arrays import Array

NO_ROW = -1


class Timeline:
    """Takes a log sorted by time. A *run* is all of one user's events on one item.

    Arrays that go in or come out are in the log's order, except `order` and `opens`.
    """

    def __init__(self, user: Array, item: Array, time: Array) -> None:
        self.user, self.item, self.time = user, item, time
        self._items = int(item.max(initial=0)) + 1
        pair, rows = self._pair(user, item), len(user)
        if int(pair.max(initial=0)) < 2**62 // max(rows, 1):  # a plain sort is much faster
            self.order = (np.sort(pair * rows + np.arange(rows)) % max(rows, 1)).astype(np.int32)
        else:
            self.order = np.argsort(pair, kind="stable").astype(np.int32)
        pair = pair[self.order]
        self.opens = np.diff(pair, prepend=-1) != 0  # along `order`: the first event of a run
        self._pairs = pair[self.opens]

    @cached_property
    def previous(self) -> Array:
        """The row before each one in its run, or NO_ROW."""
        return self._in_log_order(np.where(self.opens, NO_ROW, np.roll(self.order, 1)))

    def gaps_to(self, other: Array) -> Array:
        """The time between each row and its `other` row; infinite where that is NO_ROW."""
        gaps = np.full(len(other), np.inf)
        rows = np.flatnonzero(other != NO_ROW)
        gaps[rows] = np.abs(self.time[rows] - self.time[other[rows]])
        return gaps

    def latest(self, marked: Array) -> Array:
        """For each row, the last marked row of its run that is no later in time, or NO_ROW."""
        found = self._last_place(marked[self.order])[self._moment_ends]
        inside = found >= self._last_place(self.opens)
        return self._in_log_order(np.where(inside, self.order[found], NO_ROW))

    def upcoming(self, marked: Array) -> Array:
        """For each row, the first marked row of its run from there on, or NO_ROW."""
        found = self._next_place(marked[self.order])
        inside = found <= self._next_place(np.roll(self.opens, -1))
        return self._in_log_order(np.where(inside, self.order.take(found, mode="clip"), NO_ROW))

    def first_steps(self, continues: Array) -> Array:
        """For each row, where its stretch began, given which rows continue the one before."""
        return self._in_log_order(self.order[self._last_place(~continues[self.order])])

    def last_before(self, user: Array, item: Array, end: Array) -> Array:
        """Each user's last row on the item among the first `end` rows of the log, or NO_ROW."""
        pair = self._pair(user, item)
        asked = np.argsort(pair)  # sorted queries bisect several times faster
        run = np.searchsorted(self._pairs, pair[asked]).clip(max=len(self._pairs) - 1)
        known = (self._pairs[run] == pair[asked]) & (item[asked] < self._items)
        asked, base = asked[known], run[known] * len(self.order)
        place = np.searchsorted(self._keys, base + end[asked]) - 1
        inside = (place >= 0) & (self._keys[place] >= base)
        found = np.full(len(pair), NO_ROW, np.int32)
        found[asked[inside]] = self.order[place[inside]]
        return found

    @cached_property
    def _keys(self) -> Array:
        """Run and row in one ascending number, for bisection."""
        return np.asarray((np.cumsum(self.opens) - 1) * len(self.order) + self.order)

    @cached_property
    def _moment_ends(self) -> Array:
        """For each place, the last one with the same run and time."""
        begins = self.opens | (np.diff(self.time[self.order], prepend=np.nan) != 0)
        return self._next_place(np.roll(begins, -1))

    def _pair(self, user: Array, item: Array) -> Array:
        return np.asarray(user.astype(np.int64) * self._items + item)

    def _in_log_order(self, values: Array) -> Array:
        result = np.empty_like(values)
        result[self.order] = values
        return result

    @staticmethod
    def _last_place(marked: Array) -> Array:
        places = np.arange(len(marked), dtype=np.int32)
        return np.maximum.accumulate(np.where(marked, places, -1))

    @staticmethod
    def _next_place(marked: Array) -> Array:
        places = np.arange(len(marked), dtype=np.int32)
        return np.minimum.accumulate(np.where(marked, places, len(marked))[::-1])[::-1]
