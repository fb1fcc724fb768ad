"""Invented negatives: items that other users chose just before the same moment.

A user is not free to choose every item: one in the same basket or in a decision under way is
*taken*. Keeping just the negatives clear of those would leave them less popular than the positives.
So a choice and another user's make a pair only if the two users could have swapped items, and a
choice whose first partner fails that test makes no case. Either item is then as likely to be the
positive.
"""

import numpy as np

from canviz.arrays import Array
from canviz.data.gaps import whole_users
from canviz.data.timeline import NO_ROW, Timeline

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
    """Draws from a log's choices. No event later than a choice is drawn for it, or bars an item.

    `choices` are rows of the `timeline`, in order, and each has the window in which an earlier
    event on its item would have made it a further step: `windows[kinds]`.
    """

    def __init__(
        self, timeline: Timeline, choices: Array, windows: Array, kinds: Array, training_ends: float
    ) -> None:
        self._timeline, self._rows = timeline, choices
        self._windows, self._kinds = windows.clip(min=0), kinds
        self._user, self._item, self._time = (
            column if len(choices) == len(column) else column[choices]
            for column in (timeline.user, timeline.item, timeline.time)
        )
        repeats, by_chance = self._repeat_shares(int(np.searchsorted(self._time, training_ends)))
        self.users_repeat = repeats >= REPEAT_SHARE
        # Where users shun their past items, one of those as a negative would give the label away.
        self._chosen: Timeline | None = None
        if not self.users_repeat and repeats <= by_chance / 2:
            whole = len(choices) == len(timeline.time)
            self._chosen = timeline if whole else Timeline(self._user, self._item, self._time)

    def draw(self, choices: Array, seed: int, count: int) -> Array:
        """`count` items for each choice (an index into the choices), or a row of NO_ITEM."""
        drawn = np.full((len(choices), count), NO_ITEM, np.int32)
        drawn[:, 0] = self._try(choices, seed, 0, 0)
        paired = np.flatnonzero(drawn[:, 0] != NO_ITEM)
        for number in range(1, count):  # retries leave these distributed as the first is
            more = self.draw_until_found(choices[paired], seed, number)
            drawn[paired, number] = np.where(more == NO_ITEM, drawn[paired, 0], more)
        return drawn

    def draw_until_found(self, choices: Array, seed: int, number: int) -> Array:
        """An item for each choice, with retries; NO_ITEM if they all fail."""
        drawn = np.full(len(choices), NO_ITEM, np.int32)
        for attempt in range(TRIES):
            waiting = np.flatnonzero(drawn == NO_ITEM)
            if not len(waiting):
                break
            drawn[waiting] = self._try(choices[waiting], seed, number, attempt)
        return drawn

    def shares(self, recent: slice, items: int) -> Array:
        """q: each item's share of the `recent` choices, among users for whom it was not taken.

        That is what the swap test compares a user with, so logit + log q orders their items.
        """
        rate = np.bincount(self._item[recent], minlength=items) + 0.5
        rate /= 1 - self._taken_shares(recent, items).clip(max=0.99)
        return np.asarray(rate / rate.sum())

    def _try(self, choices: Array, *salt: int) -> Array:
        partners = self._partners(choices, *salt)
        chosen, other = self._item[choices], self._item[partners]
        usable = self._user[partners] != self._user[choices]
        usable &= ~self._taken(choices, other) & ~self._taken(partners, chosen)
        if self._chosen is not None:  # a rare repeat could be a positive, but never a negative
            usable &= (self._chosen.previous[np.array([choices, partners])] == NO_ROW).all(axis=0)
        return np.where(usable, other, NO_ITEM)

    def _partners(self, choices: Array, *salt: int) -> Array:
        """A recent choice of another user for each one, whatever its item."""
        partners = choices.copy()
        moment_starts = np.searchsorted(self._time, self._time[choices], "left")
        moment_ends = np.searchsorted(self._time, self._time[choices], "right")
        waiting = np.arange(len(choices))
        for attempt in range(TRIES):
            choice, end = choices[waiting], moment_ends[waiting]
            # The window widens on a retry, to get past one user's burst of activity.
            window = np.clip(end // 100, 50, 5_000) << (attempt // 2)
            begin = np.maximum(np.minimum(end - window, moment_starts[waiting]), 0)
            offset = uniform(choice, *salt, attempt) * (end - begin)
            partners[waiting] = begin + offset.astype(np.int64)
            waiting = waiting[self._user[partners[waiting]] == self._user[choice]]
            if not len(waiting):
                break
        return partners

    def _taken(self, choices: Array, item: Array) -> Array:
        """Whether each choice's user could not have made a new decision for that item instead."""
        timeline, user, time = self._timeline, self._user[choices], self._time[choices]
        last = timeline.last_before(user, item, np.searchsorted(timeline.time, time, "right"))
        taken = last != NO_ROW
        met = np.flatnonzero(taken)
        window = self._windows[self._kinds[choices[met]]]
        taken[met] = time[met] - timeline.time[last[met]] <= window
        if self._chosen is not None:
            end = np.searchsorted(self._time, time[met], "right")
            taken[met] |= self._chosen.last_before(user[met], item[met], end) != NO_ROW
        return np.asarray(taken)

    def _repeat_shares(self, training: int) -> tuple[float, float]:
        """The share of training choices that repeat an item: as logged, and with items shuffled."""
        rows = whole_users(self._user[:training])
        if not len(rows):
            return 0.0, 0.0
        user, item, time = self._user[rows], self._item[rows], self._time[rows]
        window, shares = self._windows[self._kinds[rows]], []
        for items in (item, np.random.default_rng(0).permutation(item)):
            runs = Timeline(user, items, time)
            again = (runs.previous != NO_ROW) & (runs.gaps_to(runs.previous) > window)
            shares.append(float(again.mean()))
        return shares[0], shares[1]

    def _taken_shares(self, recent: slice, items: int) -> Array:
        """For each item, the share of the recent choices of other items at which it was taken."""
        log = self._timeline
        rows = whole_users(log.user)
        user, item, time = log.user[rows], log.item[rows], log.time[rows]
        is_choice, is_recent = np.zeros((2, len(log.time)), bool)
        is_choice[self._rows], is_recent[self._rows[recent]] = True, True
        is_choice, is_recent = is_choice[rows], is_recent[rows]
        until = time + self._windows[np.bincount(self._kinds[recent]).argmax()]
        if self._chosen is not None:
            until[is_choice] = np.inf
        # Number the recent choices by user and time: an event then bars a range of the numbers.
        base = user.astype(np.int64) * (len(rows) + 1)
        keys = np.sort((base + np.arange(len(rows)))[is_recent])
        runs = Timeline(user, item, time)
        order, apart = runs.order, np.cumsum(runs.opens) * (len(keys) + 1)
        begin = apart + np.searchsorted(keys, (base + np.searchsorted(time, time))[order])
        end = apart + np.searchsorted(keys, (base + np.searchsorted(time, until, "right"))[order])
        covered = np.maximum.accumulate(np.r_[0, end[:-1]])  # by earlier events of the run
        barred = (end - np.maximum(begin, covered)).clip(min=0)
        in_recent = np.bincount(item[is_recent], minlength=items)
        return np.asarray((np.bincount(item[order], barred, items) - in_recent) / max(len(keys), 1))
