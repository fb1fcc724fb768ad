"""Gaps in AUC with standard errors by user, from a formula: for many slices, and across seeds."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from canviz.analysis.bootstrap import MIN_USERS, Estimate
from canviz.arrays import Array

MIN_OF_EACH_OUTCOME = 10
SLICE_COLUMNS = ["cases", "users", "first", "second", "difference", "low", "high"]


def placements(label: Array, score: Array) -> Array:
    """For each case, the share of the other outcome's cases that it is rightly ordered with."""
    counted = score.dtype.kind == "i" and score.min() >= 0 and score.max() < 10 * len(score)
    level = score if counted else np.unique(score, return_inverse=True)[1]  # counts need no sort
    cell = 2 * level + label
    tally = np.bincount(cell, minlength=2 * (level.max() + 1)).reshape(-1, 2)
    below = (tally.cumsum(0) - tally / 2) / tally.sum(0)  # [levels, outcome]; a tie counts a half
    return np.asarray(np.column_stack([1 - below[:, 1], below[:, 0]]).ravel()[cell])


def clustered_gap(label: Array, user: Array, gap: Array) -> tuple[float, float, int]:
    """From the gap between two `placements`: the gap in AUC, its variance, and the users.

    DeLong's variance, with a user's cases taken together (Obuchowski, Biometrics 1997).
    """
    value = float(gap[label == 1].mean())
    influence = np.bincount(pd.factorize(user)[0], (gap - value) / np.bincount(label)[label])
    users = len(influence)
    return value, float(np.square(influence).sum()) * users / max(users - 1, 1), users


def estimate(value: float, parts: Sequence[tuple[float, int]], tried: int = 1) -> Estimate:
    """A t interval from independent (variance, degrees of freedom) parts (Welch), widened so that
    `tried` such intervals all hold together 95% of the time (Bonferroni)."""
    from scipy.special import stdtrit

    variance = sum(part for part, _ in parts)
    spread = sum(part**2 / freedom for part, freedom in parts)
    reach = float(stdtrit(variance**2 / spread, 1 - 0.025 / tried)) * variance**0.5 if spread else 0
    return Estimate(value, value - reach, value + reach, variance**0.5)


def slice_gaps(
    label: Array, user: Array, first: Array, second: Array, slices: Mapping[str, Array]
) -> pd.DataFrame:
    """A row a slice. One with too few users, or too few of an outcome, is not tested."""
    rows, variances = {}, {}
    for name, cases in slices.items():
        outcome = label[cases]
        rows[name] = row = {"cases": len(cases), "users": len(pd.unique(user[cases]))}
        if row["users"] >= MIN_USERS and np.bincount(outcome, None, 2).min() >= MIN_OF_EACH_OUTCOME:
            one, other = (placements(outcome, logit[cases]) for logit in (first, second))
            variances[name] = clustered_gap(outcome, user[cases], one - other)
            row |= {"first": one[outcome == 1].mean(), "second": other[outcome == 1].mean()}
    for name, (value, variance, users) in variances.items():
        gap = estimate(value, [(variance, users - 1)], len(variances))
        rows[name] |= {"difference": value, "low": gap.low, "high": gap.high}  # type: ignore[dict-item]
    return pd.DataFrame(rows.values(), pd.Index(rows, name="slice"), SLICE_COLUMNS)


def gap_over_seeds(
    label: Array, user: Array, groups: Sequence[tuple[float, Sequence[Array]]]
) -> Estimate:
    """A weighted sum of mean AUCs, each over one recipe's seeds, such as +1 for one recipe and -1
    for another. The interval allows for both chance in training and which users were sampled."""
    gap, parts = np.zeros(len(label)), []
    for weight, seeds in groups:
        each = np.array([placements(label, logit) for logit in seeds])
        gap += weight * each.mean(0)
        if len(seeds) > 1:
            spread = float(each[:, label == 1].mean(1).var(ddof=1))
            parts.append((weight**2 * spread / len(seeds), len(seeds) - 1))
    value, variance, users = clustered_gap(label, user, gap)
    if len(parts) < len(groups) or users < MIN_USERS:
        return Estimate(value, np.nan, np.nan, np.nan)
    return estimate(value, [*parts, (variance, users - 1)])
