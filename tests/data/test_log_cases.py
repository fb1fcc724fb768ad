import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from canviz.data.log_cases import time_order
from canviz.data.schema import UNKNOWN
from canviz.model import score_cases
from canviz.nn.loaded import LoadedRanker
from canviz.nn.models import model_options
from canviz.training.loop import fit
from tests.support.planted import SMALL, START, as_rows, loaded, shop_log


def parts(result):
    return result.splits.train, result.splits.validation, result.splits.test


@settings(max_examples=6)
@given(st.integers(0, 1_000), st.integers(1, 8))
def test_a_history_is_the_newest_of_what_came_strictly_before(tmp_path_factory, seed, limit):
    log = shop_log(seed, users=6, events=200)
    log["timestamp"] = START + (log["timestamp"] - START) // 6_000 * 6_000  # baskets
    result = loaded(tmp_path_factory.mktemp("log"), log, history={"buy": limit, "click": 3})
    events = sorted(log.itertuples(index=False), key=lambda e: (e.timestamp, e.item_id))
    for part in parts(result):
        for user, _, time, _, histories in as_rows(part):
            for kind, most, found in zip(("buy", "click"), (limit, 3), histories, strict=True):
                own = [
                    e
                    for e in events
                    if (e.user_id, e.behaviour) == (user, kind) and e.timestamp < time
                ]
                moments = sorted({e.timestamp for e in own}, reverse=True)
                assert list(found) == [(e.item_id, moments.index(e.timestamp)) for e in own[-most:]]


def test_parts_follow_one_another_in_time(tmp_path):
    train, validation, test = (part.cases.time for part in parts(loaded(tmp_path, shop_log())))
    assert train.max() < validation.min()
    assert validation.max() < test.min()


def test_changing_later_events_changes_no_earlier_case(tmp_path):
    log = shop_log(events=1_500).assign(price=lambda t: t["item_id"].astype(int) + 0.5)
    changed, later = log.copy(), log["timestamp"] > log["timestamp"].quantile(0.93)
    changed.loc[later, "item_id"] = "0new" + changed.loc[later, "item_id"]
    changed.loc[later, ["user_id", "price"]] = (
        shop_log(1, events=1_500)["user_id"][later].to_frame().assign(price=1e6)
    )
    first, second = parts(loaded(tmp_path, log)), parts(loaded(tmp_path, changed))
    cut = log["timestamp"][later].min()
    for one, other in zip(first, second, strict=True):
        earlier = [[row for row in as_rows(part) if row[2] < cut] for part in (one, other)]
        assert earlier[0]
        assert earlier[0] == earlier[1]
    assert first[0].schema == second[0].schema
    assert first[0].vocabulary.values["item"].equals(second[0].vocabulary.values["item"])
    new = second[2].items["id"].str.startswith("0new")
    assert (second[2].encoded_items["item"][new] == UNKNOWN).all()
    assert (second[2].items["popularity"][new] == 0).all()


def bursts(seed):
    """Users rate in bursts and never twice, while the catalogue turns over."""
    random, rows = np.random.default_rng(seed), []
    for user in range(600):
        items = user // 10 + random.choice(200, 20, replace=False)
        rows += [(user, item, START + user * 300 + n * 200) for n, item in enumerate(items)]
    return pd.DataFrame(rows, columns=["user", "item", "time"])


@pytest.mark.parametrize(
    "log",
    [shop_log(events=12_000, users=300, items=200, taste=0), bursts(0)],
    ids=["repeats", "bursts"],
)
def test_a_log_with_no_signal_scores_a_half(tmp_path, log):
    train, validation, test = parts(loaded(tmp_path, log, history=10))
    recipe = model_options({"kind": "din", "epochs": 4} | SMALL)
    model = LoadedRanker(fit(train, validation, recipe, 0, torch.device("cpu")).ranker)
    assert roc_auc_score(test.cases.label, score_cases(model, test)) == pytest.approx(0.5, abs=0.04)
    assert roc_auc_score(train.cases.label, train.cases.repeat_count()) == pytest.approx(
        0.5, abs=0.04
    )


def test_past_items_are_negatives_only_where_users_repeat(tmp_path):
    repeating, never = (loaded(tmp_path, log).splits.train.cases for log in (shop_log(), bursts(1)))
    assert (repeating.repeat_count()[repeating.label == 0] > 0).mean() > 0.1
    assert not never.repeat_count().any()


def test_a_negative_is_never_in_the_same_basket(tmp_path):
    log = shop_log(users=10, events=1_000)
    log["timestamp"] = START + (log["timestamp"] - START) // 30_000 * 30_000
    chosen = set(zip(log["user_id"], log["item_id"], log["timestamp"], strict=True))
    for row in as_rows(loaded(tmp_path, log).splits.train):
        assert (row[:3] in chosen) == bool(row[3])


def test_real_impressions_are_the_cases_and_only_clicks_are_history(tmp_path):
    log = shop_log(events=800, users=20).drop(columns="behaviour")
    log["clicked"] = np.random.default_rng(5).random(len(log)) < 0.3
    result = loaded(tmp_path, log)
    rows = [row for part in parts(result) for row in as_rows(part)]
    assert result.splits.negatives == "real"
    assert sorted(row[:4] for row in rows) == sorted(log.itertuples(index=False, name=None))
    user, _, time, _, (history,) = rows[-1]
    clicks = log[(log["user_id"] == user) & (log["timestamp"] < time) & log["clicked"]]
    assert sorted(item for item, _ in history) == sorted(clicks["item_id"])
    mixed = loaded(tmp_path, log, random_negative_share=0.5).splits
    assert mixed.negatives == "mixed"
    assert len(mixed.train.cases) == pytest.approx(1.5 * len(result.splits.train.cases), rel=0.06)


def test_repeats_can_be_dropped_for_both_labels(tmp_path):
    assert (
        not loaded(tmp_path, shop_log(), drop_repeats=True).splits.train.cases.repeat_count().any()
    )


def test_cut_histories_are_labelled_and_not_measured(tmp_path):
    cases = loaded(tmp_path, shop_log(), cut_examples=10).splits.test.cases
    cut = np.flatnonzero(cases.table["note"] == "History cut short, as an example")
    assert sorted(cases.history_length[cut]) == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    assert not set(cut) & set(cases.measured)


def test_sampling_keeps_whole_users_and_reports_the_rest(tmp_path):
    log = shop_log()
    result = loaded(tmp_path, log, read={"sample_users": 0.3})
    users = result.splits.users["user"]
    assert 25 < len(users) < 65
    assert result.accounts[0].used == log["user_id"].isin(users).sum()
    assert result.accounts[0].read == len(log)


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), max_size=30))
def test_events_are_ordered_by_time_and_then_by_their_codes(events):
    time, *codes = np.array(events, float).reshape(-1, 3).T
    assert time_order(time, *codes).tolist() == sorted(range(len(events)), key=events.__getitem__)


@pytest.mark.parametrize("rows", [0, 1, 500])
@pytest.mark.parametrize("unknown", [0, 0.2, 1])
@pytest.mark.parametrize("kind", [np.int8, np.int32, np.uint64])
def test_time_order_is_a_sort_by_time_then_by_each_code(rows, unknown, kind):
    random = np.random.default_rng(0)
    time = np.where(random.random(rows) < unknown, np.nan, random.integers(40, size=rows) / 4)
    user, item = random.integers(-1, 4, (2, rows)).astype(kind)
    np.testing.assert_array_equal(time_order(time, user, item), np.lexsort([item, user, time]))
