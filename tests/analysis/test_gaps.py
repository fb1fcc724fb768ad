import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from canviz.analysis.bootstrap import paired_difference
from canviz.analysis.gaps import gap_over_seeds, slice_gaps


def two_models(random, users=240, cases=10, edge=0.0):
    """Each user has a quirk in each model, which a case-by-case interval would miss."""
    user, label = np.repeat(np.arange(users), cases), random.integers(2, size=users * cases)
    first, second = (
        label * (1 + own + random.normal(0, 0.7, users)[user]) + random.normal(size=len(user))
        for own in (edge, 0)
    )
    return label, user, first, second


def by_remainder(user, count):
    return {str(n): np.flatnonzero(user % count == n) for n in range(count)}


def test_slices_match_scikit_learn_and_one_slice_matches_the_bootstrap():
    label, user, first, second = two_models(np.random.default_rng(0))
    first = first.round(1)
    for name, row in slice_gaps(
        label, user, first, second, slices := by_remainder(user, 3)
    ).iterrows():
        one, other = (roc_auc_score(label[slices[name]], s[slices[name]]) for s in (first, second))
        assert row[["first", "second", "difference"]].tolist() == pytest.approx(
            [one, other, one - other]
        )
    whole = slice_gaps(label, user, first, second, by_remainder(user, 1)).iloc[0]
    resampled = paired_difference(label, user, first, second).auc
    assert [whole["low"], whole["high"]] == pytest.approx(
        [resampled.low, resampled.high], abs=0.004
    )


def test_with_no_difference_some_slice_wins_about_one_time_in_twenty():
    random, alarms = np.random.default_rng(0), []
    for _ in range(300):
        label, user, first, second = two_models(random)
        table = slice_gaps(label, user, first, second, by_remainder(user, 8))
        alarms.append(((table["low"] > 0) | (table["high"] < 0)).any())
    assert 0.02 < np.mean(alarms) < 0.085


def test_a_planted_slice_is_found_and_a_small_one_is_not_tested():
    label, user, first, second = two_models(np.random.default_rng(0))
    first = first + 2 * label * (user % 4 == 2)
    slices = by_remainder(user, 4) | {
        "29": np.flatnonzero(user < 29),
        "30": np.flatnonzero(user < 30),
    }
    table = slice_gaps(label, user, first, second, slices)
    assert table.index[table["low"] > 0].tolist() == ["2"]
    assert table.index[table["low"].isna()].tolist() == ["29"]


def test_the_interval_over_seeds_covers_the_truth_where_one_over_users_alone_does_not():
    random, covered = np.random.default_rng(0), []
    truth = norm.cdf(1.2 / np.sqrt(2.04)) - norm.cdf(1 / np.sqrt(2.04))
    for _ in range(300):
        label, user, shared = (
            random.integers(2, size=1_000),
            np.arange(1_000),
            random.normal(size=1_000),
        )
        one, other = (
            [label * random.normal(mean, 0.2) + shared for _ in range(3)] for mean in (1.2, 1)
        )
        alone = slice_gaps(label, user, one[0], other[0], {"all": user}).iloc[0]
        gap = gap_over_seeds(label, user, [(1, one), (-1, other)])
        covered.append((gap.low < truth < gap.high, alone["low"] < truth < alone["high"]))
    with_seeds, without = np.mean(covered, 0)
    assert without < 0.5 and 0.92 < with_seeds < 0.99
    assert np.isnan(gap_over_seeds(label, user, [(1, one[:1]), (-1, other)]).low)
