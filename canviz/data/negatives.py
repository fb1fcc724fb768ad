"""Invented negatives: items that other users chose just before the same moment."""

import numpy as np

from canviz.arrays import Array

TRIES = 12
NO_ITEM = -1
REPEAT_SHARE = 0.02  # below this, users are taken never to choose an item twice


def uniform(index: Array, *salt: int) -> Array:
    """A number in [0, 1) that depends only on its index and the salt (SplitMix64's mixer).

    A shared generator would let a later event change the draws of an earlier one.
    """
    state = index.astype(np.uint64) + np.random.SeedSequence(salt).generate_state(1, np.uint64)
    state *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(factor)
    return np.asarray((state >> np.uint64(11)) / 2.0**53)


class NegativeSampler:
    """Draws from a log of choices sorted by time. Nothing later than a choice shapes its draw."""

    def __init__(self, user: Array, item: Array, time: Array, training_ends: float) -> None:
        self._user, self._item, self._time = user, item, time
        self._items = int(item.max()) + 1
        pair = self._pair(user, item)
        self._by_pair = np.argsort(pair, kind="stable").astype(np.int32)
        pair = pair[self._by_pair]
        # One sorted key answers "when did this user last choose this item?" by bisection.
        first = np.diff(pair, prepend=-1) != 0
        self._pairs = pair[first]
        self._keys = (np.cumsum(first) - 1) * len(user) + self._by_pair
        self.users_repeat = (~first[time[self._by_pair] < training_ends]).mean() >= REPEAT_SHARE

    def draw(self, choices: Array, seed: int, draw: int) -> Array:
        """An item for each choice (an index into the log), or NO_ITEM if none could be found."""
        drawn = np.full(len(choices), NO_ITEM, np.int32)
        waiting = np.arange(len(choices))
        for attempt in range(TRIES):
            choice = choices[waiting]
            moment_starts = np.searchsorted(self._time, self._time[choice], "left")
            end = np.searchsorted(self._time, self._time[choice], "right")
            # The window widens on a retry, to get past one user's burst of activity.
            window = np.clip(end // 100, 50, 5_000) << (attempt // 2)
            begin = np.maximum(np.minimum(end - window, moment_starts), 0)
            source = begin + (uniform(choice, seed, draw, attempt) * (end - begin)).astype(np.int64)
            user, item = self._user[choice], self._item[source]
            # Where nobody repeats, a past item could only be a negative, and would give that away.
            taken_from = moment_starts if self.users_repeat else np.zeros_like(end)
            usable = (self._user[source] != user) & ~self._chose(user, item, taken_from, end)
            drawn[waiting[usable]] = item[usable]
            waiting = waiting[~usable]
        return drawn

    def _pair(self, user: Array, item: Array) -> Array:
        return np.asarray(user.astype(np.int64) * self._items + item)

    def _chose(self, user: Array, item: Array, begin: Array, end: Array) -> Array:
        """Whether the user chose the item within that stretch of the log."""
        pair = self._pair(user, item)
        order = np.argsort(pair)  # sorted queries bisect several times faster
        pair = pair[order]
        rank = np.searchsorted(self._pairs, pair).clip(max=len(self._pairs) - 1)
        base = rank * len(self._user)
        before, upto = (np.searchsorted(self._keys, base + at[order]) for at in (begin, end))
        chose = np.empty(len(pair), bool)
        chose[order] = (self._pairs[rank] == pair) & (upto > before)
        return chose
