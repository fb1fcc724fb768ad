"""An A/B test: who goes where, how many users it needs, and what its log shows."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from canviz.analysis.bootstrap import MIN_USERS, Estimate
from canviz.analysis.gaps import estimate
from canviz.arrays import Array

GROUPS = 100
BROKEN_SPLIT = 0.05  # of users, in both arms
SKEW_ALARM = 0.001  # the usual level for a sample-ratio test
POOL_ALARM = 0.05  # of impressions, beyond what chance gives
RESHUFFLES = 19


def groups(users: Iterable[str], salt: str) -> Array:
    """The first 8 bytes of SHA-256("salt:user"), big-endian, modulo 100."""
    digests = (hashlib.sha256(f"{salt}:{user}".encode()).digest() for user in users)
    return np.array([int.from_bytes(digest[:8]) % GROUPS for digest in digests], int)


def rate_and_variance(clicks: Array, shown: Array) -> tuple[float, float]:
    """From each user's totals: the click rate, and its variance times the users (delta method)."""
    rate = float(clicks.sum() / shown.sum())
    return rate, float((clicks - rate * shown).var(ddof=1) / shown.mean() ** 2)


def users_per_arm(lift: float, rate: float, variance: float, power: float = 0.8) -> int:
    """To detect a relative lift, two-sided at the 5% level."""
    reach = NormalDist().inv_cdf(0.975) + NormalDist().inv_cdf(power)
    return math.ceil(2 * variance * (reach / (lift * rate)) ** 2)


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
    lift: Estimate  # relative; NaN where it cannot be had

    @property
    def broken(self) -> bool:
        return self.in_both > BROKEN_SPLIT

    @property
    def skewed(self) -> bool:
        return self.skew_p < SKEW_ALARM

    @property
    def unequal_pools(self) -> bool:
        return (self.one_arm_items or 0) - (self.one_arm_items_by_chance or 0) > POOL_ALARM


def analyse(
    user: Array, arm: Array, label: Array, item: Array | None, treated_share: float
) -> Analysis:
    """A row an impression. `user` and `item` are codes from 0, and `arm` is 1 for treatment."""
    from scipy.stats import binomtest

    shown, treated, clicks = (np.bincount(user, weight) for weight in (None, arm, label))
    arms = [(shown > 0) & (treated == 0), (shown > 0) & (treated == shown)]
    users, clean = [int(own.sum()) for own in arms], (arms[0] | arms[1])[user]
    in_both = 1 - sum(users) / np.count_nonzero(shown)
    rates = [clicks[own].sum() / shown[own].sum() if own.any() else np.nan for own in arms]
    lift = Estimate(*[np.nan] * 4)
    if min(users) >= MIN_USERS and min(rates) > 0 and in_both <= BROKEN_SPLIT:
        spreads = (rate_and_variance(clicks[own], shown[own]) for own in arms)
        parts = [(v / rate**2 / n, n - 1) for (rate, v), n in zip(spreads, users, strict=True)]
        log = estimate(math.log(rates[1] / rates[0]), parts)
        lift = Estimate(math.expm1(log.value), math.expm1(log.low), math.expm1(log.high), log.error)
    pools: list[float] = []
    if item is not None and min(users):
        random, members = np.random.default_rng(0), np.flatnonzero(arms[0] | arms[1])
        assigned = arms[1].copy()
        for _ in range(1 + RESHUFFLES):
            pools.append(_one_arm_share(item[clean], assigned[user[clean]]))
            assigned[members] = random.permutation(assigned[members])
    return Analysis(
        in_both=float(in_both),
        users=(users[0], users[1]),
        impressions=(int(shown[arms[0]].sum()), int(shown[arms[1]].sum())),
        rates=(float(rates[0]), float(rates[1])),
        skew_p=float(binomtest(users[1], sum(users), treated_share).pvalue) if sum(users) else 1.0,
        one_arm_items=pools[0] if pools else None,
        one_arm_items_by_chance=max(pools[1:], default=None),
        lift=lift,
    )


def _one_arm_share(item: Array, arm: Array) -> float:
    shown, treated = np.bincount(item), np.bincount(item, arm)
    return float(shown[(treated == 0) | (treated == shown)].sum() / len(item))
