import numpy as np
import pandas as pd
import pytest
from scipy import stats

import canviz
from canviz import InputError
from canviz.abtest.lift import analyse
from canviz.abtest.log import read_users
from canviz.abtest.sizing import Sample


def simulated(random, users=600, lift=0.0, treated=0.5):
    """Users differ in how much they see and click, so impressions are far from independent."""
    shown, rate = 1 + random.poisson(random.gamma(1, 10, users)), random.beta(1, 6, users) * 0.8
    user = np.repeat(np.arange(users), shown)
    arm = (random.random(users) < treated)[user].astype(int)
    return user, arm, (random.random(len(user)) < rate[user] * (1 + lift * arm)).astype(float)


def log_file(folder, change=lambda log: log, **options):
    random = np.random.default_rng(0)
    user, arm, label = simulated(random, 3_000, **options)
    log = pd.DataFrame(
        {"user_id": user, "variant": np.where(arm, "New", "control"), "clicked": label}
    )
    change(log.assign(item_id=random.zipf(1.3, len(log)) % 5_000)).to_csv(
        folder / "log.csv", index=False
    )
    return folder / "log.csv"


def test_the_hash_is_pinned_even_and_independent_between_salts():
    # printf 'spring:42' | sha256sum
    assert (
        canviz.ab_groups([42, "42", 42.0], "spring")["group"].tolist()
        == [0x1E4B82128FDAA4B2 % 100] * 3
    )
    one, other = (canviz.ab_groups(range(20_000), salt) for salt in ("a", "b"))
    assert stats.chisquare(np.bincount(one["group"], minlength=100)).pvalue > 0.01
    assert (one["arm"] == other["arm"]).mean() == pytest.approx(0.5, abs=0.015)
    few = canviz.ab_groups(range(20_000), "a", treated=10)["arm"] == "treatment"
    assert few.mean() == pytest.approx(0.1, abs=0.01)
    assert (one["arm"][few] == "treatment").all()


def test_a_a_logs_raise_a_false_alarm_about_one_time_in_twenty():
    random = np.random.default_rng(0)
    found = [analyse(*simulated(random), None, 0.5) for _ in range(600)]
    assert 0.03 < np.mean([own.lift.sign != 0 for own in found]) < 0.075
    assert np.mean([own.skewed or own.broken for own in found]) < 0.01


def test_the_users_needed_find_the_lift_about_eight_times_in_ten():
    random = np.random.default_rng(1)
    user, _, label = simulated(random, 100_000)
    clicks = np.bincount(user, label).astype(int)
    sample = Sample(clicks, np.bincount(user) - clicks, 1, 1)
    needed = round(sample.traffic().impressions_per_arm(0.25, 0.8) / np.bincount(user).mean())
    found = [
        analyse(*simulated(random, 2 * needed, 0.25), None, 0.5).lift.sign > 0 for _ in range(1_000)
    ]
    assert np.mean(found) == pytest.approx(0.8, abs=0.035)


def crossing(share):
    def change(log):
        movers = log[log["user_id"] < 3_000 * share].drop_duplicates("user_id")
        return pd.concat(
            [
                log,
                movers.assign(variant=movers["variant"].map({"New": "control", "control": "New"})),
            ]
        )

    return change


@pytest.mark.parametrize(
    ("options", "opening"),
    [
        ({"lift": 0.25}, "Against “control”, “new” raises the click rate"),
        ({}, "Against “control”, “new” makes no detectable"),
        ({"change": crossing(0.04)}, "Against"),
        (
            {"change": crossing(0.06)},
            "The split is broken: 6.0% of users are in both arms, so no lift",
        ),
        ({"treated": 0.45}, "The arms are skewed"),
        (
            {
                "change": lambda log: log.assign(
                    item_id=log["item_id"].mask(
                        (log["variant"] == "New") & (log.index % 4 == 0), -1
                    )
                )
            },
            "The arms drew on different items",
        ),
        ({"change": lambda log: log[log["user_id"] < 20]}, "Too few for a lift"),
    ],
)
def test_a_log_gives_its_lift_or_its_planted_fault(tmp_path, options, opening):
    result = canviz.ab_result(log_file(tmp_path, **options))
    assert result.verdict().startswith(opening)
    treatment = result.table().iloc[1]
    assert (
        np.isnan(treatment["lift"]) or treatment["low"] < options.get("lift", 0) < treatment["high"]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log: log.drop(columns="user_id"), "no user column"),
        (lambda log: log.assign(clicked=None), "'clicked', is always empty"),
        (lambda log: log.assign(variant=log["user_id"] % 3), "should name two arms, and has 3"),
        (lambda log: log.replace({"variant": {"control": "blue"}}), "say which arm is the control"),
        (lambda log: log.assign(clicked=log["item_id"]), "should be 0 or 1"),
    ],
)
def test_a_bad_log_names_the_cause(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        canviz.ab_result(log_file(tmp_path, change))


@pytest.mark.parametrize("text", ["User Id\n007\n12\n007\n", "007\r\n\r\n12\r\n"])
def test_a_bare_list_of_users_is_read(text, tmp_path):
    (tmp_path / "users.txt").write_text(text)
    assert read_users(tmp_path / "users.txt", {}) == ["007", "12"]


def test_a_first_user_is_never_taken_for_a_header(tmp_path):
    (tmp_path / "users.txt").write_text("north\nsouth\neast\n")
    with pytest.raises(InputError, match="user"):
        read_users(tmp_path / "users.txt", {})
