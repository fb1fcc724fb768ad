"""Paired differences between two sets of scores, with intervals from resampling users."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from canviz.arrays import Array, ratio
from canviz.metrics import group_aucs, losses

ROUNDS = 1_000
MIN_USERS = 30
_CELLS_PER_BLOCK = 4_000_000


@dataclass(frozen=True)
class Estimate:
    """A measured value, with its uncertainty."""

    value: float
    low: float  # of the 95% interval; NaN with too few users
    high: float
    error: float  # standard error

    @property
    def sign(self) -> int:
        """+1 or -1 when the interval excludes zero, else 0."""
        return int(self.low > 0) - int(self.high < 0)


@dataclass(frozen=True)
class Difference:
    """The metrics of one set of scores, minus those of another."""

    auc: Estimate
    gauc: Estimate
    log_loss: Estimate
    users: int


_UNKNOWN = Estimate(np.nan, np.nan, np.nan, np.nan)
UNMEASURED = Difference(_UNKNOWN, _UNKNOWN, _UNKNOWN, users=0)


def paired_difference(
    label: Array, user: Array, first: Array, second: Array, rounds: int = ROUNDS, seed: int = 0
) -> Difference:
    """The first logits' metrics minus the second's. A user's cases are resampled together."""
    user = np.unique(user, return_inverse=True)[1]
    users = int(user.max(initial=-1)) + 1
    cases, positives = np.bincount(user), np.bincount(user, label)
    mixed = (positives > 0) & (positives < cases)
    gauc_gap = np.zeros(users)
    gauc_gap[mixed] = group_aucs(label, first, user)[0] - group_aucs(label, second, user)[0]
    loss_gap = np.bincount(user, losses(label, first) - losses(label, second))
    totals = np.array([gauc_gap * cases, cases * mixed, loss_gap, cases], np.float32)
    rankings = _Ranking(label, user, first), _Ranking(label, user, second)

    def measure(weight: Array) -> Array:
        sums = totals @ weight
        auc_gap = rankings[0].auc(weight) - rankings[1].auc(weight)
        return np.array([auc_gap, ratio(sums[0], sums[1]), ratio(sums[2], sums[3])])

    values = measure(np.ones((users, 1), np.float32))[:, 0]
    blocks = _resamples(users, rounds, max(_CELLS_PER_BLOCK // max(len(label), 1), 16), seed)
    draws = np.hstack([measure(b) for b in blocks]) if users >= MIN_USERS else np.empty((3, 0))
    auc, gauc, log_loss = map(_estimate, values, draws, strict=True)
    return Difference(auc, gauc, log_loss, users)


class _Ranking:
    """One sort serves every round: a round only changes how much each case weighs."""

    def __init__(self, label: Array, user: Array, score: Array) -> None:
        order = np.argsort(score)
        negative, positive = order[label[order] == 0], order[label[order] == 1]
        self._negative_user, self._positive_user = user[negative], user[positive]
        self._below, self._not_above = (
            np.searchsorted(score[negative], score[positive], side) for side in ("left", "right")
        )
        self._tied = np.flatnonzero(self._below != self._not_above)

    def auc(self, weight: Array) -> Array:
        """[rounds] from each user's weight [users, rounds]."""
        passed = np.zeros((len(self._negative_user) + 1, weight.shape[1]), np.float32)
        np.cumsum(weight[self._negative_user], axis=0, out=passed[1:])
        beaten, tied = passed[self._below], self._tied
        beaten[tied] = (beaten[tied] + passed[self._not_above[tied]]) / 2
        positive = weight[self._positive_user]
        wins = np.einsum("pr,pr->r", beaten, positive, dtype=np.float64)
        return ratio(wins, positive.sum(0, np.float64) * passed[-1])


def _resamples(users: int, rounds: int, per_block: int, seed: int) -> Iterator[Array]:
    random = np.random.default_rng(seed)
    for first in range(0, rounds, per_block):
        counts = [
            np.bincount(random.integers(users, size=users), minlength=users)
            for _ in range(min(per_block, rounds - first))
        ]
        yield np.ascontiguousarray(np.array(counts, np.float32).T)


def _estimate(value: float, draws: Array) -> Estimate:
    draws = draws[np.isfinite(draws)]
    if not len(draws):
        return Estimate(float(value), np.nan, np.nan, np.nan)
    low, high = np.quantile(draws, [0.025, 0.975])
    return Estimate(float(value), float(low), float(high), float(draws.std()))
