from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import canviz
from canviz import InputError
from canviz.abtest.sizing import Sample
from canviz.data.options import DataOptions
from canviz.ingest.load import load
from canviz.ingest.options import Inputs, ReadOptions
from canviz.views.explorer import Explorer

REACH = stats.norm.ppf(0.975) + stats.norm.ppf(0.8)


def row(result, lift):
    return result.table().set_index("lift").loc[lift]


@pytest.mark.parametrize(("rate", "lift"), [(0.02, 0.2), (0.05, 0.1), (0.001, 0.5), (0.9, 0.05)])
@pytest.mark.parametrize("power", [0.8, 0.95])
def test_the_size_is_fleisss_for_two_proportions(rate, lift, power):
    treated, mean = rate * (1 + lift), rate * (1 + lift / 2)
    under_null = stats.norm.ppf(0.975) * (2 * mean * (1 - mean)) ** 0.5
    under_lift = stats.norm.ppf(power) * (rate * (1 - rate) + treated * (1 - treated)) ** 0.5
    found = row(canviz.ab_size(lift, rate, power=power), lift)["users_in_each_arm"]
    assert found == pytest.approx(((under_null + under_lift) / (treated - rate)) ** 2, rel=0.006)


def test_an_impossible_lift_is_refused_and_never_listed():
    with pytest.raises(InputError, match=r"to 108%\. At this rate it must be under 11\.1%"):
        canviz.ab_size(0.2, 0.9)
    assert canviz.ab_size(0.02, 0.9).table()["lift"].max() == 0.1
    for lift in (np.nan, np.inf, 0):
        with pytest.raises(InputError, match="The lift is"):
            canviz.ab_size(lift, 0.1)


def test_no_size_is_too_small_for_the_result_to_give_a_lift():
    assert row(canviz.ab_size(0.2, 0.3, 1_000), 0.2)["users_in_each_arm"] == 30


def test_a_run_with_invented_negatives_has_no_click_rate(shop):
    with pytest.raises(InputError, match="no real impressions"):
        canviz.ab_size(run=shop)


def true_impressions(shown, chance, lift):
    """From each user's planted chance of a click, which canviz never sees."""

    def variance(own):
        rate = np.average(own, weights=shown)
        return (shown * own * (1 - own) + (shown * (own - rate)) ** 2).sum() / shown.sum()

    gap = lift * np.average(chance, weights=shown)
    return (variance(chance) + variance(chance * (1 + lift))) * (REACH / gap) ** 2


@pytest.mark.parametrize("mean", [2, 40])
@pytest.mark.parametrize(
    ("kept", "negatives_kept"), [(1, 1), (1, 0.1), (0.2, 1), (0.6, 1), (0.5, 0.3)]
)
def test_sampling_is_undone(mean, kept, negatives_kept):
    random, users = np.random.default_rng(0), 200_000
    shown, chance = 1 + random.poisson(random.gamma(1, mean, users)), random.beta(2, 20, users)
    clicks = random.binomial(shown, chance)
    left = random.binomial(clicks, kept), random.binomial(shown - clicks, kept * negatives_kept)
    seen = left[0] + left[1] > 0
    sample = Sample(left[0][seen], left[1][seen], kept, kept * negatives_kept)
    assert sample.traffic().impressions_per_arm(0.2, 0.8) == pytest.approx(
        true_impressions(shown, chance, 0.2), rel=1.5 * sample.margin()
    )  # three standard errors
    fewest, most = sample.users()
    assert sample.margin() < 0.06 and 0.99 * fewest < users < 1.01 * most


def impression_log(users, mean):
    random = np.random.default_rng(0)
    shown, chance = random.poisson(10 * mean, users), random.beta(4, 16, users)
    user = np.repeat(np.arange(users), shown)
    log = pd.DataFrame({"user_id": user, "item_id": random.integers(5_000, size=len(user))})
    log["timestamp"] = 1_700_000_000 + 60 * random.permutation(len(user))
    log["label"] = (random.random(len(user)) < chance[user]).astype(int)
    shown = np.bincount(user[log["timestamp"] > log["timestamp"].quantile(0.9)], minlength=users)
    return log, true_impressions(shown, chance, 0.1), shown[shown > 0].mean()


@pytest.fixture
def run_of(shop, tmp_path):
    """A log's cases as training would store them, under the models of another run."""

    def opened(log, sample_users=1.0, **options):
        log.to_parquet(tmp_path / "log.parquet")
        read, data = ReadOptions(sample_users=sample_users), DataOptions(history=1, **options)
        loaded = load(Inputs(data=tmp_path / "log.parquet"), read, data, 0)
        splits = loaded.splits
        facts = {
            "negatives": splits.negatives,
            "negatives_kept": data.negatives_kept,
            "training_cases": len(splits.train.cases),
            "validation_cases": len(splits.validation.cases),
            "accounts": loaded.accounts,
            "read": loaded.read,
            "data_options": data.model_dump(mode="json"),
        }
        about = shop.about.model_copy(update={"source": shop.about.source.model_copy(update=facts)})
        return Explorer(
            replace(shop.run, about=about, data=splits.test, users=lambda: splits.users)
        )

    return opened


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sample_users": 0.5},
        {"max_test_cases": 8_000},
        {"max_test_cases": 8_000, "max_train_cases": 100, "max_validation_cases": 100},
        {"negatives_kept": 0.25},
    ],
    ids=str,
)
def test_a_run_gives_the_same_size_however_it_was_sampled(run_of, options):
    log, impressions, each = impression_log(2_000, 10)
    luck = np.random.default_rng(1).random(len(log))
    run = run_of(log[(log["label"] == 1) | (luck < options.get("negatives_kept", 1))], **options)
    found = row(canviz.ab_size(0.1, run=run), 0.1)["users_in_each_arm"]
    assert found == pytest.approx(impressions / each, rel=0.1)


def test_users_that_sampling_hides_are_a_range_until_their_impressions_are_given(run_of):
    log, impressions, each = impression_log(10_000, 2)
    luck = np.random.default_rng(1).random(len(log))
    run = run_of(log[(log["label"] == 1) | (luck < 0.1)], negatives_kept=0.1)
    result = canviz.ab_size(0.1, run=run)
    found = row(result, 0.1)
    assert "the run's sampling hides" in result.verdict() and np.isnan(found["users_in_each_arm"])
    assert found["impressions_in_each_arm"] == pytest.approx(impressions, rel=0.1)
    assert found["fewest_users"] < impressions / each < found["most_users"]
    settled = row(canviz.ab_size(0.1, impressions=each, run=run), 0.1)
    assert settled["users_in_each_arm"] == pytest.approx(impressions / each, rel=0.1)
    with pytest.raises(InputError, match="50 does not fit"):
        canviz.ab_size(0.1, impressions=50, run=run)


def test_a_run_that_cannot_tell_says_so(run_of):
    with pytest.raises(InputError, match="too few to size"):
        canviz.ab_size(run=run_of(impression_log(25, 4)[0]))
    log, _, _ = impression_log(500, 3)
    by_day = log.assign(timestamp=log["timestamp"] // 86_400 * 86_400)
    with pytest.raises(InputError, match="does not record of how many"):
        canviz.ab_size(run=run_of(by_day, max_test_cases=300))
