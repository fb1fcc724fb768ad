import numpy as np
import pandas as pd
import pytest

from canviz.errors import InputError
from tests.support.no_signal import (
    DAY,
    KEYS,
    choices,
    dates_only,
    followed,
    keys,
    made,
    separate_choices,
    together,
)
from tests.support.planted import START, as_rows, loaded


def ad_log(delay=3, names=("impression", "click"), **shape):
    """Impressions, and the clicks on a fifth of them. A click has its impression's index."""
    random = np.random.default_rng(0)
    shown = separate_choices(random, **shape).assign(behaviour=names[0])
    return random, shown, followed(random, shown, 0.2, delay, behaviour=names[1])


def assert_labelled(result, shown, clicked):
    assert result.splits.negatives == "real"
    positives, negatives = made(result, 1), made(result, 0)
    assert keys(positives) == keys(shown.loc[clicked])
    assert keys(negatives) == keys(shown.drop(clicked))
    assert len(positives) + len(negatives) == len(shown)


@pytest.mark.parametrize("delay", [0, 3, 900])
@pytest.mark.parametrize(
    "names",
    [("impression", "click"), ("ad_view", "ad_click"), ("2", "1"), ("gesehen", "klick")],
)
def test_each_click_labels_its_impression_whatever_the_names(tmp_path, names, delay):
    _, shown, clicks = ad_log(delay, names, rows=3_000)
    result = loaded(tmp_path, together(clicks, shown))
    assert_labelled(result, shown, clicks.index)
    assert result.splits.notes == (
        f"Joined {len(clicks):,} rows of '{names[1]}' to the {len(shown):,} rows of "
        f"'{names[0]}', which are the cases. Those with no click are the negatives.",
    )


@pytest.mark.parametrize("labels", [None, "by row", "by outcome", "clicks only", "no types"])
def test_a_click_enters_histories_at_its_own_time_with_or_without_labels(tmp_path, labels):
    _, shown, clicks = ad_log(3_600, rows=2_000, users=5)
    if labels:
        outcome = shown.index.isin(clicks.index).astype(int)
        shown["label"] = {"by outcome": outcome, "clicks only": None}.get(labels, 0)
        clicks["label"] = 1
    log = together(shown, clicks)
    result = loaded(tmp_path, log.drop(columns="behaviour") if labels == "no types" else log)
    assert_labelled(result, shown, clicks.index)
    for user, _, time, _, (history,) in as_rows(result.splits.test):
        own = clicks[(clicks["user_id"] == int(user)) & (clicks["timestamp"] < time)]
        expected = own.sort_values("timestamp")["item_id"].tail(50)
        assert sorted(int(item) for item, _ in history) == sorted(expected)


def test_a_click_goes_to_the_last_of_several_showings(tmp_path):
    random, shown, clicks = ad_log(names=("1", "2"))
    earlier = [followed(random, shown, 1, -delay) for delay in (60, 400, DAY)]
    every = together(shown.reset_index(), *earlier)
    clicked = every.index[every["index"].isin(clicks.index)]
    every = every.drop(columns="index")
    assert_labelled(loaded(tmp_path, together(every, clicks)), every, clicked)


def test_rows_logged_twice_and_clicks_with_no_impression_change_no_case(tmp_path):
    random, shown, clicks = ad_log(names=("1", "2"))
    strays = choices(random, 200).assign(item_id=9_999, behaviour="2")
    twice = [followed(random, rows, 1, 1) for rows in (shown, clicks)]
    result = loaded(tmp_path, together(shown, clicks, strays, *twice))
    assert_labelled(result, shown, clicks.index)
    assert "Rows of '2' with no impression, in histories only: 200." in result.splits.notes


def test_a_click_logged_just_before_its_impression_does_not_answer_it(tmp_path):
    _, shown, clicks = ad_log(-1)
    cases = made(loaded(tmp_path, together(shown, clicks)))
    assert keys(cases) == keys(clicks)
    assert not cases["repeat"].any()


@pytest.mark.parametrize("names", [("impression", "click"), ("b", "a")])
def test_dates_alone_keep_every_impression_and_click_of_a_few_ads(tmp_path, names):
    random = np.random.default_rng(0)
    shown = choices(random, users=30, items=6).assign(behaviour=names[0])
    clicks = followed(random, shown, 0.2, 0, behaviour=names[1])
    result = loaded(tmp_path, dates_only(together(shown, clicks)))
    assert len(made(result, 0)) + len(made(result, 1)) == len(shown)
    assert len(made(result, 1)) == len(clicks)


@pytest.mark.parametrize("names", [("impression", "click", "cart", "buy"), ("4", "1", "3", "2")])
def test_what_follows_a_click_is_history_unless_it_is_the_target(tmp_path, names):
    random, shown, clicks = ad_log(names=names)
    carts = followed(random, clicks, 0.5, 60, behaviour=names[2])
    buys = followed(random, carts, 0.5, 3_600, behaviour=names[3])
    again = followed(random, carts, 1, 600, behaviour=names[0]).set_index(carts.index + 10_000)
    shown = pd.concat([shown, again])
    log = together(shown, clicks, carts, buys)
    result = loaded(tmp_path, log, decision_window=0)
    assert_labelled(result, shown, clicks.index)
    assert [s.name for s in result.splits.train.schema.sequences] == sorted(names[1:])
    assert_labelled(loaded(tmp_path, log, decision_window=0, targets=names[3:]), shown, buys.index)
    assert not made(loaded(tmp_path, log), 0)["repeat"].any()


def test_a_dismissal_is_no_click(tmp_path):
    random, shown, clicks = ad_log(names=("shown", "play"))
    skips = followed(random, shown.drop(clicks.index), 0.5, 3, behaviour="skip")
    assert_labelled(loaded(tmp_path, together(shown, clicks, skips)), shown, clicks.index)


def test_the_recipe_can_say_what_is_an_impression(tmp_path):
    _, views, carts = ad_log(names=("view", "cart"))
    log = together(views, carts)
    assert loaded(tmp_path, log).splits.negatives == "invented"
    assert_labelled(loaded(tmp_path, log, impressions=("view",)), views, carts.index)
    coded = log.replace({"view": "1", "cart": "2"})
    for options in ({"impressions": ()}, {"targets": ("1", "2")}):
        assert loaded(tmp_path, coded, **options).splits.negatives == "invented"
    with pytest.raises(InputError, match=r"data.impressions names the behaviour type 'seen'"):
        loaded(tmp_path, log, impressions=("seen",))
    with pytest.raises(InputError, match="no clicks follow those rows"):
        loaded(tmp_path, log, impressions=("cart",))


def test_types_that_merely_share_items_are_not_joined(tmp_path):
    random = np.random.default_rng(0)
    first = choices(random, 3_000, users=30, items=20)
    log = together(first, *(followed(random, first, 1, delay) for delay in (20, 60, 200)))
    log["behaviour"] = random.choice(["1", "2"], len(log), p=[0.8, 0.2])
    assert loaded(tmp_path, log).splits.negatives == "invented"


def test_impressions_whose_clicks_the_logs_end_cut_off_are_left_out(tmp_path):
    _, shown, clicks = ad_log(3_600, rows=20_000, days=1)
    log = together(shown, clicks)
    result = loaded(tmp_path, log[log["timestamp"] < START + DAY])
    assert len(keys(made(result, 0)) & keys(shown.loc[clicks.index])) < 5  # of about 180 cut off
    assert made(result, 0)["timestamp"].max() > START + DAY - 2 * 3_600
    assert "the log ends before their clicks could come" in result.splits.notes[-1]


def test_fields_come_from_the_impression_and_a_second_label_from_the_click(tmp_path):
    random, shown, clicks = ad_log()
    shown["position"] = random.choice(["top", "side"], len(shown))
    clicks = clicks.assign(
        position="landing",
        button=random.choice(["left", "right"], len(clicks)),
        category=clicks["item_id"] % 3,
        dwell=random.integers(1, 99, len(clicks)),
    )
    log = together(shown, clicks)
    result = loaded(tmp_path, log, read={"columns": {"second_label": "dwell"}})
    train = result.splits.train
    assert [f.name for f in train.schema.fields] == ["item", "user", "weekday", "hour", "position"]
    assert result.accounts[0].columns["button"] == "left out: no impression has a value"
    expected = shown.assign(dwell=clicks["dwell"]).sort_values(KEYS[2]).set_index(KEYS[2])
    expected = expected[~expected.index.duplicated(keep=False)]
    found = train.cases.fields.assign(dwell=train.cases.table["second_label"], at=train.cases.time)
    found = found.merge(expected, left_on="at", right_index=True, suffixes=("", " logged"))
    assert (found["position"].astype(str) == found["position logged"]).all()
    assert found["dwell"].equals(found["dwell logged"].astype(float))
