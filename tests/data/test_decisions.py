import numpy as np
import pytest

from canviz.data.timeline import NO_ROW, Timeline
from tests.support.no_signal import (
    DAY,
    KEYS,
    choices,
    dates_only,
    followed,
    keys,
    made,
    rule_aucs,
    separate_choices,
    together,
)
from tests.support.planted import START, loaded


def funnel(random, views, delay):
    carts = followed(random, views, 0.4, delay, behaviour="cart")
    buys = followed(random, carts, 0.5, delay, behaviour="buy")
    return together(views.assign(behaviour="view"), carts, buys)


@pytest.mark.parametrize("delay", [0, 2, 120, 3 * 3_600, 2 * DAY])
@pytest.mark.parametrize("users", [50, 100_000])
def test_a_funnel_is_one_decision_at_any_pace(tmp_path, delay, users):
    random = np.random.default_rng(0)
    views = separate_choices(random, users=users)
    result = loaded(tmp_path, funnel(random, views, delay))
    cases = made(result)
    assert keys(cases) <= keys(views)
    assert len(cases) > 0.93 * len(views)
    assert not cases["repeat"].any()
    assert [s.name for s in result.splits.train.schema.sequences] == ["buy", "cart", "view"]


def test_a_target_is_predicted_from_before_its_decision_began(tmp_path):
    random = np.random.default_rng(0)
    views = separate_choices(random)
    log = funnel(random, views, 600)
    cases = made(loaded(tmp_path, log, targets=("buy",)))
    bought = views.merge(log.loc[log["behaviour"] == "buy", KEYS[:2]])
    assert keys(cases) <= keys(bought)
    assert len(cases) > 0.97 * len(bought)
    assert not cases["repeat"].any()


@pytest.mark.parametrize("delay", [0, 1, 600, 2 * 3_600])
def test_a_labelled_row_logged_twice_is_one_case(tmp_path, delay):
    random = np.random.default_rng(0)
    once = separate_choices(random)
    once["clicked"] = random.integers(2, size=len(once))
    result = loaded(tmp_path, together(once, followed(random, once, 1, delay)))
    for label in (0, 1):
        cases = made(result, label)
        assert len(cases) == (once["clicked"] == label).sum()
        assert keys(cases) == keys(once[once["clicked"] == label])
    assert f"no case of their own: {len(once):,} " in result.splits.notes[0]


def test_a_funnel_with_a_label_for_its_purchases_is_one_case(tmp_path):
    random = np.random.default_rng(0)
    views = separate_choices(random)
    log = funnel(random, views, 300)
    log["label"] = (log["behaviour"] == "buy").astype(int)
    result = loaded(tmp_path, log)
    assert keys(made(result, 1)) == keys(views.merge(log.loc[log["label"] == 1, KEYS[:2]]))
    assert keys(made(result, 0)) == keys(views) - keys(made(result, 1))


def test_an_item_shown_again_and_clicked_independently_is_a_new_case(tmp_path):
    random = np.random.default_rng(0)
    first = separate_choices(random)
    log = together(first, *(followed(random, first, 1, delay) for delay in (30, 150, 700)))
    log["clicked"] = (random.random(len(log)) < 0.1).astype(int)
    result = loaded(tmp_path, log)
    assert len(made(result, 0)) + len(made(result, 1)) == len(log)


def test_times_that_are_only_an_order_have_decisions_too(tmp_path):
    once = separate_choices(np.random.default_rng(0))
    log = together(once, once).sort_values(KEYS[::-1])
    log["timestamp"] = np.arange(len(log))
    cases = made(loaded(tmp_path, log))
    assert len(cases) > 0.97 * len(once)
    assert not cases["repeat"].any()


@pytest.mark.parametrize("after", [6 * 3_600, 3 * DAY])
@pytest.mark.parametrize("with_funnel", [False, True])
def test_a_later_visit_to_an_item_is_signal_and_stays(tmp_path, after, with_funnel):
    random = np.random.default_rng(0)
    first = separate_choices(random, days=90)
    again = followed(random, first, 0.3, after)
    log = together(first, again)
    result = loaded(tmp_path, funnel(random, log, 20) if with_funnel else log)
    assert len(keys(made(result)) & keys(again)) > 0.98 * len(again)
    planted = 0.5 + len(again) / len(log) / 2
    assert rule_aucs(result.splits.train)["repeats"][0] == pytest.approx(planted, abs=0.015)


def test_the_next_date_is_another_visit(tmp_path):
    random = np.random.default_rng(0)
    first = separate_choices(random)
    again = first[::3].assign(timestamp=first["timestamp"] + DAY)
    cases = made(loaded(tmp_path, dates_only(together(first, first, again))))
    assert cases["repeat"].sum() == pytest.approx(len(again), rel=0.02)


def test_quick_returns_that_chance_explains_are_separate_choices(tmp_path):
    log = choices(np.random.default_rng(0), users=20, items=30)
    log["timestamp"] = START + np.arange(len(log))
    assert len(made(loaded(tmp_path, log))) > 0.9 * len(log)
    assert len(made(loaded(tmp_path, log, decision_window=300))) < 0.7 * len(log)


@pytest.mark.parametrize("seed", range(5))
def test_a_timeline_agrees_with_a_search_of_every_row(seed):
    random = np.random.default_rng(seed)
    user, item, marked = random.integers(3, size=60), random.integers(4, size=60), random.random(60)
    time, marked = np.sort(random.integers(15, size=60)).astype(float), marked < 0.4
    timeline, row = Timeline(user, item, time), np.arange(60)
    same = (user[:, None] == user) & (item[:, None] == item)

    def last(fits):
        return np.where(fits, row, NO_ROW).max(axis=1)

    assert (timeline.previous == last(same & (row < row[:, None]))).all()
    assert (timeline.latest(marked) == last(same & marked & (time <= time[:, None]))).all()
    ahead = same & marked & (row >= row[:, None])
    assert (timeline.upcoming(marked) == np.where(ahead.any(1), ahead.argmax(1), NO_ROW)).all()
    asked, end = random.integers(6, size=60), random.integers(61, size=60)
    fits = (user[:, None] == user) & (asked[:, None] == item) & (row < end[:, None])
    assert (timeline.last_before(user, asked, end) == last(fits)).all()
