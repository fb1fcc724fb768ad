"""What an A/B test's log means: its counts, its gaps, and which column is the user."""

import numpy as np
import pandas as pd
import pytest

import canviz
from canviz import InputError
from canviz.abtest.log import read_users

RANDOM = np.random.default_rng(0)
USER = RANDOM.integers(2_000, size=16_000)
TREATED = USER % 2 == 1
# The treatment is clicked on fewer impressions, but more often twice: 0.27 clicks each against 0.2.
LOG = pd.DataFrame(
    {
        "user_id": USER,
        "arm": np.where(TREATED, "new", "control"),
        "clicks": np.where(
            TREATED,
            RANDOM.choice(3, len(USER), p=[0.77, 0.19, 0.04]),
            RANDOM.choice(2, len(USER), p=[0.8, 0.2]),
        ),
    }
)
SESSIONS = LOG.assign(session_id=USER * 10 + LOG.index % 3)
TOTALS = (
    LOG.groupby(["user_id", "arm"])["clicks"].agg(clicks="sum", impressions="size").reset_index()
)
TREATED_CLICKS = TREATED & (LOG["clicks"] > 0) & (LOG.index % 4 == 0)


@pytest.fixture
def result(tmp_path):
    def read(log, **told):
        log.to_csv(tmp_path / "log.csv", index=False)
        return canviz.ab_result(tmp_path / "log.csv", **told)

    return read


def test_every_click_counts_and_the_interval_is_a_bootstraps(result):
    control, new = (TOTALS[TOTALS["arm"] == arm] for arm in ("control", "new"))

    def rates(arm):
        draws = np.random.default_rng(len(arm) + arm.index[0]).integers(
            len(arm), size=(2_000, len(arm))
        )
        return arm["clicks"].to_numpy()[draws].sum(1) / arm["impressions"].to_numpy()[draws].sum(1)

    found, means = result(LOG).table().iloc[1], LOG.groupby("arm")["clicks"].mean()
    assert found["lift"] == pytest.approx(means["new"] / means["control"] - 1)
    expected = np.quantile(rates(new) / rates(control) - 1, [0.025, 0.975])
    assert [found["low"], found["high"]] == pytest.approx(expected, abs=0.008)


@pytest.mark.parametrize(
    "log",
    [
        TOTALS,
        TOTALS.rename(columns={"impressions": "views"}),
        TOTALS.rename(columns={"impressions": "曝光次数", "clicks": "点击次数"}),
        TOTALS.rename(columns={"impressions": "impression_count", "clicks": "click_count"}),
        pd.concat([LOG.assign(imp=1, clicks=0), LOG[LOG["clicks"] > 0].assign(imp=0)]),
        LOG.assign(clicks=LOG["clicks"].mask(LOG["clicks"] == 0)),
        LOG.assign(clicks=LOG["clicks"].astype(str).replace("0", "NULL")),
        LOG.assign(arm=LOG["arm"].mask(TREATED_CLICKS & LOG.duplicated("user_id"))),
        LOG.assign(impression=LOG.index, position=LOG.index % 5 + 2),
        SESSIONS.rename(columns={"user_id": "login"}),
        SESSIONS.rename(columns={"user_id": "cookie_id"}),
        SESSIONS.assign(login=USER % 3 == 0, bucket=USER % 100, city=USER // 40),
    ],
    ids=lambda log: " ".join(log),
)
def test_the_same_experiment_gives_the_same_answer_in_any_form(result, log):
    pd.testing.assert_frame_equal(result(log).table(), result(LOG).table())


def test_large_totals_may_have_thousands_separators(result):
    large = TOTALS.assign(impressions=(TOTALS["impressions"] * 200).map("{:,}".format))
    assert result(large).table()["impressions"].sum() == 200 * len(LOG)


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (LOG.assign(clicks=LOG["clicks"].astype(str).mask(TREATED_CLICKS, "2+")), "cannot be read"),
        (LOG.assign(clicks=LOG["clicks"].mask(TREATED_CLICKS)), "cannot be read"),
    ],
    ids=["words", "blanks"],
)
def test_rows_that_decide_the_answer_are_never_just_dropped(result, log, cause):
    found = result(log)
    assert found.verdict().startswith(f"No lift is given: it hangs on {TREATED_CLICKS.sum()} rows")
    assert cause in found.verdict() and found.table()["lift"].isna().all()


def test_rows_that_decide_only_the_size_are_named_in_the_verdict(result):
    found = result(LOG.assign(user_id=LOG["user_id"].mask(TREATED_CLICKS)))
    truth = result(LOG).table()["lift"][1]
    assert f"Its size hangs on {TREATED_CLICKS.sum()} rows with no user" in found.verdict()
    assert f"can make it {truth:+.1%}" in found.verdict()
    assert found.table()["low"][1] < truth < found.table()["high"][1]


def test_broken_lines_that_could_decide_the_answer_withhold_it(tmp_path):
    lines = LOG.to_csv(index=False).splitlines()
    for number in np.flatnonzero(TREATED_CLICKS):
        lines[number + 1] += ",stray"
    (tmp_path / "log.csv").write_text("\n".join(lines))
    assert "cannot be read at all" in canviz.ab_result(tmp_path / "log.csv").verdict()


def test_a_few_gaps_only_widen_the_interval(result):
    gappy = LOG.assign(
        clicks=LOG["clicks"].mask(LOG.index % 200 == 0),
        user_id=LOG["user_id"].mask(LOG.index % 200 == 1),
    )
    found, without = (result(log).table().iloc[1] for log in (gappy, gappy.dropna()))
    assert found["lift"] == without["lift"]
    assert 0 < found["low"] < without["low"] and without["high"] <= found["high"]


@pytest.mark.parametrize(
    ("log", "flags"),
    [
        (SESSIONS.rename(columns={"user_id": "who"}), "user=who or --column user=session_id"),
        (SESSIONS.drop(columns="user_id"), "--column user=session_id"),
        (LOG.assign(customer_id=USER), "user=user_id or --column user=customer_id"),
        (
            SESSIONS.assign(user_id=LOG["user_id"].mask(USER < 900)),
            "user=user_id or --column user=session_id",
        ),
        (LOG.assign(family=USER // 6 * 2 + TREATED), "user=family or --column user=user_id"),
        (LOG.assign(clicks_total=1, link_clicks=0), "label=clicks or --column label=link_clicks"),
        (TOTALS.rename(columns={"impressions": "n"}), "--column impressions=n, or"),
        (
            SESSIONS.rename(columns={"user_id": "login"}).assign(arm=SESSIONS["session_id"] % 2),
            "user=login or --column user=session_id",
        ),
    ],
    ids=["who", "session", "two users", "blanks", "families", "two labels", "totals", "by session"],
)
def test_split_evidence_stops_and_names_the_flags(result, log, flags):
    with pytest.raises(InputError, match=flags):
        result(log)


def test_a_flag_settles_it(result):
    unnamed = TOTALS.rename(columns={"impressions": "n", "user_id": "session_id"})
    told = result(unnamed, impressions="n", user="session_id")
    pd.testing.assert_frame_equal(told.table(), result(LOG).table())
    assert "interval is by 'session_id'" in told.method
    single = result(LOG.assign(views=50), impressions="none")
    pd.testing.assert_frame_equal(single.table(), result(LOG).table())


def test_a_split_is_of_logins_not_sessions(tmp_path):
    SESSIONS.rename(columns={"user_id": "login"}).to_csv(tmp_path / "users.csv", index=False)
    assert len(read_users(tmp_path / "users.csv", {})) == LOG["user_id"].nunique()
