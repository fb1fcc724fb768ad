import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import norm
from sklearn import metrics as reference

from canviz import metrics
from canviz.analysis.bootstrap import paired_difference


def reference_gauc(label, score, user):
    mixed = [user == u for u in np.unique(user) if len(set(label[user == u])) == 2]
    areas = [reference.roc_auc_score(label[own], score[own]) for own in mixed]
    return np.average(areas, weights=[own.sum() for own in mixed])


@given(st.integers(0, 10_000))
def test_metrics_and_their_differences_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    label, user = random.integers(2, size=90), random.integers(20, size=90)
    first, second = random.normal(size=(2, 90)).round(1)  # with ties
    expected = np.array(
        [
            (
                reference.roc_auc_score(label, s),
                reference_gauc(label, s, user),
                reference.log_loss(label, expit(s)),
            )
            for s in (first, second)
        ]
    )
    own = (
        metrics.auc(label, first),
        metrics.gauc(label, first, user),
        metrics.log_loss(label, first),
    )
    assert own == pytest.approx(expected[0])
    gap = paired_difference(label, user, first, second)
    assert [gap.auc.value, gap.gauc.value, gap.log_loss.value] == pytest.approx(
        expected[0] - expected[1], abs=1e-6
    )
    assert np.isnan(gap.auc.low)  # under 30 users


def test_the_interval_covers_the_truth_about_95_times_in_100():
    random, user = np.random.default_rng(0), np.repeat(np.arange(100), 12)
    # Each user has their own margin, so that cases are far from independent.
    truth = norm.cdf(1 / np.sqrt(2 + 1)) - norm.cdf(0.5 / np.sqrt(2))
    covered = []
    for seed in range(300):
        label, noise = random.integers(2, size=len(user)), random.normal(size=(2, len(user)))
        first, second = label * random.normal(1, 1, 100)[user] + noise[0], label * 0.5 + noise[1]
        gap = paired_difference(label, user, first, second, rounds=300, seed=seed).auc
        covered.append(gap.low <= truth <= gap.high)
    assert 0.91 <= np.mean(covered) <= 0.98


def test_calibration_undoes_negative_sampling():
    random = np.random.default_rng(0)
    logit = random.normal(-3, 1, 400_000)
    label = (random.random(len(logit)) < expit(logit)).astype(int)
    kept = (label == 1) | (random.random(len(logit)) < 0.1)
    curve = metrics.calibration(label[kept], logit[kept] + np.log(10), negatives_kept=0.1)
    np.testing.assert_allclose(curve["predicted"], curve["observed"], rtol=0.1)
