import numpy as np
import pandas as pd
import pytest

from tests.support.no_signal import DAY, choices, random_log, rule_aucs
from tests.support.planted import START, loaded


@pytest.mark.parametrize("seed", range(48))
def test_no_simple_rule_learns_from_a_log_with_no_signal(tmp_path, seed):
    log, options, described = random_log(seed)
    test = loaded(tmp_path, log, **options).splits.test
    for rule, (auc, error) in rule_aucs(test).items():
        assert abs(auc - 0.5) <= 4 * error + 1e-9, f"{rule} on {described}"


@pytest.mark.parametrize("negatives", [1, 4])
def test_each_item_is_a_negative_as_often_as_it_is_a_positive(tmp_path, negatives):
    log = choices(np.random.default_rng(0), 30_000, items=20, skew=1, basket=6)
    cases = loaded(tmp_path, log, negatives=negatives).splits.train.cases
    assert (cases.label.reshape(-1, 1 + negatives) == [1] + [0] * negatives).all()
    positive, negative = (np.bincount(cases.item[cases.label == label]) for label in (1, 0))
    assert (np.abs(negative / negatives - positive) < 4 * np.sqrt(2 * positive)).all()


def test_the_best_logit_plus_log_q_gives_a_users_odds_of_buying_each_item(tmp_path):
    random, visits = np.random.default_rng(0), 16_000
    usual = np.append(np.linspace(0.85, 0.15, 8), np.full(40, 0.15))
    chance = np.array([usual, np.append(usual[7::-1], usual[8:])])  # two kinds of user
    user = random.integers(400, size=visits)
    visit, item = np.nonzero(random.random((visits, len(usual))) < chance[(user < 80).astype(int)])
    log = pd.DataFrame({"user": user[visit], "item": item, "time": START + visit * DAY // 10})
    train = loaded(tmp_path, log).splits.train
    cases, ids = train.cases, train.items["id"].astype(int).to_numpy()
    few = cases.table["user"].astype(int).to_numpy() < 80
    positive, negative = (np.bincount(cases.item[few & (cases.label == n)]) for n in (1, 0))
    merit = np.log(positive / negative * train.items["sampling_share"].to_numpy())
    error = merit - np.log(chance[1] / (1 - chance[1]))[ids]
    assert np.abs(error - np.median(error))[ids < 8].max() < 0.35  # by plain shares, over 1


def test_a_rare_repeat_is_no_case_where_users_shun_their_past_items(tmp_path):
    log = choices(np.random.default_rng(0), 8_000, items=100).sort_values("timestamp")
    again = log.duplicated(["user_id", "item_id"])
    splits = loaded(tmp_path, log[~again | (np.arange(len(log)) % 20 == 0)]).splits
    assert not splits.users_repeat
    assert not splits.train.cases.repeat_count().any()
