"""An A/B test: who goes where, and what its log shows."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from canviz.analysis.bootstrap import MIN_USERS, Estimate
from canviz.analysis.gaps import estimate
from canviz.arrays import Array

GROUPS = 100
BROKEN_SPLIT = 0.05  # of users, in both arms
SKEW_ALARM = 0.001  # the usual level for a sample-ratio test
POOL_ALARM = 0.05  # of impressions, beyond what chance gives
RESHUFFLES = 19

Gap = Literal["unread", "anonymous", "in both", "lost"]
_NO_LIFT = Estimate(*[np.nan] * 4)


def groups(users: Iterable[str], salt: str) -> Array:
    """The first 8 bytes of SHA-256("salt:user"), big-endian, modulo 100."""
    digests = (hashlib.sha256(f"{salt}:{user}".encode()).digest() for user in users)
    return np.array([int.from_bytes(digest[:8]) % GROUPS for digest in digests], int)


@dataclass(frozen=True)
class Reading:
    """The lift if some rows that were left out are counted instead."""

    gap: Gap  # what is wrong with them
    rows: int
    lift: Estimate


@dataclass(frozen=True)
class Analysis:
    """Pairs are control, then treatment. Users in both arms are left out of all but `in_both`."""

    in_both: float  # share of users
    users: tuple[int, int]
    impressions: tuple[int, int]
    rates: tuple[float, float]
    skew_p: float  # of arm sizes this far from the planned shares
    one_arm_items: float | None  # share of impressions on items that the other arm never showed
    one_arm_items_by_chance: float | None  # the most in any reshuffle of the users' arms
    lift: Estimate  # relative; NaN where it cannot be had. Its interval covers every reading's.
    readings: list[Reading]
    plain: Estimate  # the lift from the complete rows alone
    doubt: Reading | None  # one that changes its verdict, or else lies outside its interval

    @property
    def broken(self) -> bool:
        """Whether too many users are in both arms for any lift to be given."""
        return self.in_both > BROKEN_SPLIT

    @property
    def undecided(self) -> bool:
        """Whether the lift hangs on rows that were left out."""
        return self.doubt is not None and math.isnan(self.lift.value)

    @property
    def skewed(self) -> bool:
        """Whether the arms' sizes are too far from the plan for chance."""
        return self.skew_p < SKEW_ALARM

    @property
    def unequal_pools(self) -> bool:
        """Whether the arms drew on different items."""
        return (self.one_arm_items or 0) - (self.one_arm_items_by_chance or 0) > POOL_ALARM


@dataclass(frozen=True)
class _Totals:
    """Arrays: [units that were given an arm]."""

    treated: Array
    clicks: Array
    shown: Array

    def joined(self, other: _Totals) -> _Totals:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return _Totals(*map(np.concatenate, pairs))

    def lift(self) -> Estimate:
        """With an interval from the log of the ratio of the rates (the delta method)."""
        rates, parts = [], []
        for arm in (~self.treated, self.treated):
            clicks, shown = self.clicks[arm], self.shown[arm]
            if len(clicks) < MIN_USERS or not clicks.sum() or not shown.sum():
                return _NO_LIFT
            rates.append(clicks.sum() / shown.sum())
            variance = (clicks - rates[-1] * shown).var(ddof=1) / clicks.mean() ** 2
            parts.append((variance / len(clicks), len(clicks) - 1))
        log = estimate(math.log(rates[1] / rates[0]), parts)
        return Estimate(math.expm1(log.value), math.expm1(log.low), math.expm1(log.high), log.error)


def analyse(
    user: Array,
    arm: Array,
    clicks: Array,
    item: Array | None,
    treated_share: float,
    shown: Array | None = None,
    lost_lines: int = 0,
) -> Analysis:
    """The checks of a log's split, and its lift.

    Arrays are [rows]. `user` and `item` are codes from 0, and a user of -1 is none. `arm` is 1 for
    the treatment. `clicks` is NaN where it is unknown, and `shown` counts impressions, one a row by
    default. `lost_lines` of the file could not be read at all.
    """
    from scipy.stats import binomtest

    shown = np.ones(len(user)) if shown is None else shown
    known, unread = user >= 0, np.isnan(clicks)
    read_clicks, read_shown = np.where(unread, 0, clicks), np.where(unread, 0, shown)
    cell, cells = 2 * user[known].astype(np.int64) + arm[known], 2 * (int(user.max()) + 1)

    def by_user_and_arm(values: Array) -> Array:
        return np.bincount(cell, values[known], cells).reshape(-1, 2)

    rows = np.bincount(cell, minlength=cells).reshape(-1, 2)
    user_clicks, user_shown = by_user_and_arm(read_clicks), by_user_and_arm(read_shown)
    present, crossed = rows > 0, rows.min(axis=1) > 0
    clean = present & ~crossed[:, None]
    totals = _Totals(clean.nonzero()[1] == 1, user_clicks[clean], user_shown[clean])

    def readings(lift: Estimate) -> Iterator[Reading]:
        if unread.any():
            extra = by_user_and_arm(shown - read_shown)[clean]
            for clicked in (totals.clicks + extra, totals.clicks):
                other = replace(totals, clicks=clicked, shown=totals.shown + extra)
                yield Reading("unread", int(unread.sum()), other.lift())
        if not known.all():
            anonymous = _Totals(arm[~known] == 1, read_clicks[~known], read_shown[~known])
            yield Reading("anonymous", len(anonymous.shown), totals.joined(anonymous).lift())
        if crossed.any():
            halves = (counts[crossed].ravel() for counts in (user_clicks, user_shown))
            as_logged = _Totals(np.tile([False, True], crossed.sum()), *halves)
            yield Reading("in both", int(rows[crossed].sum()), totals.joined(as_logged).lift())
        if lost_lines:  # at worst they are all clicks, of one arm
            control, treatment = 1 + lost_lines / np.bincount(totals.treated, totals.clicks)
            for scale in (treatment, 1 / control):
                value, low, high = scale * (1 + np.array([lift.value, lift.low, lift.high])) - 1
                yield Reading("lost", lost_lines, Estimate(value, low, high, lift.error))

    users = clean.sum(axis=0).tolist()
    in_both = crossed.sum() / max(int(present.any(axis=1).sum()), 1)
    lift = totals.lift() if in_both <= BROKEN_SPLIT else _NO_LIFT
    others = [] if np.isnan(lift.value) else list(readings(lift))
    against = [other for other in others if _disagree(lift, other.lift)]
    outside = [other for other in others if not lift.low <= other.lift.value <= lift.high]
    pools: list[float] = []
    if item is not None and min(users):
        counted = known & ~crossed[user]
        pools = _one_arm_shares(user[counted], item[counted], shown[counted], clean)
    arm_clicks, arm_shown = (
        np.bincount(totals.treated, w, 2) for w in (totals.clicks, totals.shown)
    )
    rates = np.divide(arm_clicks, arm_shown, out=np.full(2, np.nan), where=arm_shown > 0)
    return Analysis(
        in_both=float(in_both),
        users=(users[0], users[1]),
        impressions=(int(arm_shown[0]), int(arm_shown[1])),
        rates=(float(rates[0]), float(rates[1])),
        skew_p=float(binomtest(users[1], sum(users), treated_share).pvalue) if sum(users) else 1.0,
        one_arm_items=pools[0] if pools else None,
        one_arm_items_by_chance=max(pools[1:], default=None),
        lift=_NO_LIFT if against else _covering(lift, [other.lift for other in others]),
        readings=others,
        plain=lift,
        doubt=next(iter(against + outside), None),
    )


def _disagree(one: Estimate, other: Estimate) -> bool:
    """On the verdict, and by more than a nudge across its edge."""
    moved = abs(math.log1p(one.value) - math.log1p(other.value))
    return one.sign != other.sign and moved > one.error


def _covering(lift: Estimate, others: list[Estimate]) -> Estimate:
    every = [lift, *others]
    return replace(lift, low=min(e.low for e in every), high=max(e.high for e in every))


def _one_arm_shares(user: Array, item: Array, shown: Array, clean: Array) -> list[float]:
    """The share of impressions on items that only one arm showed: as it is, then in reshuffles."""
    random, members, treated = np.random.default_rng(0), clean.any(axis=1), clean[:, 1].copy()
    total, shares = np.bincount(item, shown), []
    for _ in range(1 + RESHUFFLES):
        in_treatment = np.bincount(item, shown * treated[user])
        alone = (in_treatment == 0) | (in_treatment == total)
        shares.append(float(total[alone].sum() / max(total.sum(), 1)))
        treated[members] = random.permutation(treated[members])
    return shares
